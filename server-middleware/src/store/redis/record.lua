-- What every script starts with: the stored format, the clock, and the index. format.rs describes the format.
--
-- KEYS[1] is the bucket's index. Times are 8 big-endian bytes, since a Lua number cannot hold them all.

local VERSION = 1
local LAYOUT = '>BBc8I4c8c8c8I4c0I4c0I4c0I4c0'
local WORD = 2 ^ 32
local NEVER = '\127\255\255\255\255\255\255\255'
local NO_WAKE = '\255\255\255\255\255\255\255\255'
local RUNNING, UNKNOWN = 0, 3
-- Answers. format.rs has the same numbers.
local NO, YES, AGAIN, UNREADABLE = 0, 1, 2, 3
-- Once a script has loaded this many bytes, its remaining calls are told to ask again.
local BUDGET = 32 * 2 ^ 20

local index = KEYS[1]
-- A record's key is the index's with `r` and the id in place of its last letter.
local id_start = #index + 1

local clock = redis.call('TIME')
local micros = clock[1] * 1e6 + clock[2]

---The moment that is `high * WORD + low` microseconds from now.
---@param high number
---@param low number
---@return string
local function from_now(high, low)
    low = low + micros
    high = high + math.floor(low / WORD)
    return high >= WORD / 2 and NEVER or struct.pack('>I4I4', high, low % WORD)
end

local now = from_now(0, 0)

---@type table<string, boolean> Whether each touched member ends up in the index.
local members = {}

---Notes that the members for a record in this state are added, or removed.
---@param id string
---@param state integer
---@param due string
---@param wake string
---@param present boolean
local function mark(id, state, due, wake, present)
    if state <= UNKNOWN then
        members[string.char(48 + state) .. id:sub(1, 4) .. due .. id] = present
    end
    if state >= UNKNOWN then
        members['x' .. due .. id] = present
    end
    if wake ~= NO_WAKE then
        members['w' .. id:sub(1, 4) .. wake .. id] = present
    end
end

---Writes the noted members, and gives the reply: whether the script wrote, the time, and the answers.
---@param answers table
---@return table
local function finish(answers)
    local added, removed = {}, {}
    for member, present in pairs(members) do
        if present then
            added[#added + 1] = '0'
            added[#added + 1] = member
        else
            removed[#removed + 1] = member
        end
    end
    if #removed > 0 then
        redis.call('ZREM', index, unpack(removed))
    end
    if #added > 0 then
        redis.call('ZADD', index, unpack(added))
    end
    return { next(members) and YES or NO, now, answers }
end
