"""Messages that keep a finding apart from advice on configuration."""

import copy
import pickle

from core.messages import Message, findings, prefixed


def test_advice_is_part_of_the_text_but_not_of_the_finding():
    messages = [Message("It is wide.", "Use --narrow."), Message("", "Check `x`."), "--odd is a column."]
    assert messages == ["It is wide. Use --narrow.", "Check `x`.", "--odd is a column."]
    for same in (messages, pickle.loads(pickle.dumps(messages)), copy.deepcopy(messages)):
        assert findings(same) == ["It is wide.", "--odd is a column."]
    named = [prefixed("a.csv: ", message) for message in messages]
    assert named == [f"a.csv: {message}" for message in messages]
    assert findings(named) == ["a.csv: It is wide.", "a.csv: --odd is a column."]
