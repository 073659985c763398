-- Calls, tables, sorting and strings, for about a second.
local function depth(tree) return tree and 1 + math.max(depth(tree.left), depth(tree.right)) or 0 end
local function grow(levels) return levels > 0 and { left = grow(levels - 1), right = grow(levels - 1) } or nil end

local seed = 1
local function random()
  seed = seed * 48271 % 2147483647
  return seed
end

local sum = 0
for _ = 1, 30 do
  sum = sum + depth(grow(16))
  local counts, numbers = {}, {}
  for _ = 1, 60000 do
    local word = "w" .. random() % 5000
    counts[word] = (counts[word] or 0) + 1
  end
  for index = 1, 40000 do numbers[index] = random() end
  table.sort(numbers)
  sum = sum + (counts.w1 or 0) + numbers[100] % 7
end
print(sum)
