-- Guarded updates. KEYS[n + 1] is a record, and ARGV[n] its update.

local IF_RUNNING, IF_REVISION, MOVES, DELAY, RESTART = 1, 2, 4, 8, 16
local HEAD, REQUEST, APPEND, REPLACE, RESPONSE = 32, 64, 128, 256, 512
local band = bit.band

local answers, loaded = {}, 0

---@param key string
---@param update string
---@return integer answer
local function answer(key, update)
    local found = redis.pcall('GET', key)
    if not found then
        return NO
    end
    local whole, version, state, token, revision, started, due, wake, head, request, history, response =
        pcall(struct.unpack, LAYOUT, found)
    if not whole or version ~= VERSION then
        return UNREADABLE
    end
    loaded = loaded + #found

    local flags, if_token, if_revision, new_state, new_token, new_due, new_wake,
        new_head, new_request, new_history, new_response = struct.unpack('>I2c8I4Bc8c8c8I4c0I4c0I4c0I4c0', update)
    if token ~= if_token
        or band(flags, IF_RUNNING) > 0 and state ~= RUNNING
        or band(flags, IF_REVISION) > 0 and revision ~= if_revision
    then
        return NO
    end

    local id = key:sub(id_start)
    mark(id, state, due, wake, false)
    if band(flags, MOVES) > 0 then
        state, token, due, wake = new_state, new_token, new_due, new_wake
        if band(flags, DELAY) > 0 then
            local high, low = struct.unpack('>I4I4', new_due)
            due = from_now(high, low)
        end
        started = band(flags, RESTART) > 0 and now or started
    end
    mark(id, state, due, wake, true)
    head = band(flags, HEAD) > 0 and new_head or head
    request = band(flags, REQUEST) > 0 and new_request or request
    history = band(flags, APPEND) > 0 and history .. new_history or band(flags, REPLACE) > 0 and new_history or history
    response = band(flags, RESPONSE) > 0 and new_response or response
    redis.call('SET', key, struct.pack(LAYOUT, VERSION, state, token, (revision + 1) % WORD, started, due, wake,
        #head, head, #request, request, #history, history, #response, response))
    return YES
end

for n, update in ipairs(ARGV) do
    answers[n] = loaded > BUDGET and AGAIN or answer(KEYS[n + 1], update)
end
return finish(answers)
