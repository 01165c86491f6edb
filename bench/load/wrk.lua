-- Usage: wrk -s wrk.lua URL -- DIRECTORY COUNT check|count
-- Sends DIRECTORY/request-1 to request-COUNT by turns. With "check", each body must be one of
-- DIRECTORY/answer-1 to answer-COUNT, which slows wrk too much for a timed run.

local threads = {}

function setup(thread)
    table.insert(threads, thread)
end

local function read(path)
    local file = assert(io.open(path, "rb"))
    local content = file:read("*a")
    file:close()
    return content
end

local requests, answers, turn = {}, {}, 0
wrong = 0

function init(arguments)
    local checking = arguments[3] == "check"
    for number = 1, tonumber(arguments[2]) do
        requests[number] = read(arguments[1] .. "/request-" .. number)
        if checking then
            answers[read(arguments[1] .. "/answer-" .. number)] = true
        end
    end
    if not checking then
        response = nil
    end
end

function request()
    turn = turn % #requests + 1
    return requests[turn]
end

function response(status, headers, body)
    if status ~= 200 or not answers[body] then
        wrong = wrong + 1
    end
end

function done(summary)
    local errors = summary.errors
    local failures = errors.connect + errors.read + errors.write + errors.status
    for _, thread in ipairs(threads) do
        failures = failures + thread:get("wrong")
    end
    print(string.format("%d %.0f %.0f %d", summary.requests, summary.bytes, summary.duration,
                        failures))
end
