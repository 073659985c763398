-- Loops that get hot, and then take side exits that get hot too. The size is the first argument.
local sum = 0
for round = 1, tonumber(arg[1]) do
    local step = load("local i = ... if i % " .. round + 1 .. " == 0 then return i % 7 end return 1")
    for i = 1, 20000 do sum = sum + step(i) end
end
print(sum)
