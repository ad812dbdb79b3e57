"""What a belief says of each knob, and whether more experiments are worth their while."""
