<?php
function equalPairs($values) {
    $pairs = 0;
    for ($i = 0; $i < count($values); $i++)
        for ($j = 0; $j < $i; $j++)
            if ($values[$i] === $values[$j]) $pairs++;
    return $pairs;
}

echo equalPairs(array_map(fn($i) => $i % 1000, range(0, 6000))), "\n";
