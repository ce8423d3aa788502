-- Claims and reads. KEYS[n + 1] is a record, and ARGV[n] is empty for a read, or else a claim.
--
-- It declares no flags, so a full server still runs it and refuses only its writes: replays go on.

local answers, loaded = {}, 0

---@param key string
---@param claim string The token, the lease, and the record's four fields.
---@return integer|string|table answer
local function answer(key, claim)
    if claim == '' then
        local found = redis.pcall('GET', key)
        return type(found) == 'table' and UNREADABLE or found or NO
    end
    local token, high, low, fields = struct.unpack('>c8I4I4', claim)
    local due = from_now(high, low)
    local record = string.char(VERSION, RUNNING) .. token .. '\0\0\0\0' .. now .. due .. NO_WAKE .. claim:sub(fields)
    local found = redis.pcall('SET', key, record, 'NX', 'GET')
    if type(found) == 'table' then
        return redis.pcall('GET', key) or found
    elseif found then
        return found
    end
    local id = key:sub(id_start)
    members['i' .. id] = true
    mark(id, RUNNING, due, NO_WAKE, true)
    return YES
end

for n, claim in ipairs(ARGV) do
    local result = loaded > BUDGET and AGAIN or answer(KEYS[n + 1], claim)
    loaded = loaded + (type(result) == 'string' and #result or 0)
    answers[n] = result
end
return finish(answers)
