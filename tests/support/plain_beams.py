"""Beam search in plain Python, with transformers' default length penalty and stopping rule."""


def plain_beam_search(log_probabilities, beams, limit, ends):
    """`log_probabilities` maps a list of prefixes of one length to an array of shape (prefix, vocab)."""
    open_beams, finished = [(0.0, [])], []
    for length in range(1, limit + 1):
        steps = log_probabilities([tokens for _, tokens in open_beams])
        candidates = [
            (total + float(value), [*tokens, token])
            for (total, tokens), step in zip(open_beams, steps, strict=True)
            for token, value in enumerate(step)
        ]
        candidates.sort(reverse=True)
        ended = [(total, tokens) for total, tokens in candidates[:beams] if tokens[-1] in ends or length == limit]
        finished = sorted(finished + [(total / length, tokens) for total, tokens in ended], reverse=True)[:beams]
        open_beams = [(total, tokens) for total, tokens in candidates if tokens[-1] not in ends][:beams]
        if len(finished) == beams and open_beams[0][0] / length <= finished[-1][0]:
            break
    return finished[0][1]
