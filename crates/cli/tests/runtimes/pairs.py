def equal_pairs(values):
    pairs = 0
    for i, value in enumerate(values):
        pairs += values[:i].count(value)
    return pairs


print(equal_pairs([i % 1000 for i in range(4000)]))
