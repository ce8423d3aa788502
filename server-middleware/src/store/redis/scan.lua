-- The workers' calls, each on one range of the index.
--
-- ARGV: what to do; what the members start with; how many microseconds ago their time must be, if it matters;
-- the member to start after, if any; the most members to take; where the id starts in a member.

local action, prefix, age, after, limit, skip = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6])

local low = after == '' and '[' .. prefix or '(' .. after
-- No member is as long as the first of these, so it follows all that have the prefix.
local bound = age == '' and string.rep('\255', 300) or from_now(0, 1 - math.min(tonumber(age) or 0, micros))
local high = '(' .. prefix .. bound
local found = redis.call('ZRANGE', index, low, high, 'BYLEX', 'LIMIT', 0, limit)

---@param id string
---@return string
local function key_of(id)
    return index:sub(1, -2) .. 'r' .. id
end

---The record's state, due and wake, if it is there and in this format.
---@param id string
---@return integer|nil, string, string
local function header(id)
    local bytes = redis.pcall('GETRANGE', key_of(id), 0, 37)
    if #bytes < 38 or bytes:byte(1) ~= VERSION then
        return nil, NEVER, NO_WAKE
    end
    return bytes:byte(2), bytes:sub(23, 30), bytes:sub(31, 38)
end

local result = { found }
if action == 'count' then
    result[2] = redis.call('ZLEXCOUNT', index, low, high)
elseif action == 'dues' then
    local dues = {}
    for n, member in ipairs(found) do
        local _, due = header(member:sub(skip + 1))
        dues[n] = due
    end
    result[2] = dues
elseif action == 'reap' then
    for _, member in ipairs(found) do
        local id = member:sub(skip + 1)
        local state, due, wake = header(id)
        -- The record has the last word, in case someone has changed it by hand.
        if state and state >= UNKNOWN and member == 'x' .. due .. id then
            redis.call('UNLINK', key_of(id))
            members['i' .. id] = false
            mark(id, state, due, wake, false)
        end
        members[member] = false
    end
end
return finish({ result })
