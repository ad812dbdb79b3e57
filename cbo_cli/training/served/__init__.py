"""`cbo train --loop served`: playing real campaigns on every core, storing their states, and learning."""
