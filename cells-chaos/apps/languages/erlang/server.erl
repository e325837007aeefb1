-module(server).
-export([start/0]).

start() ->
    ets:new(items, [named_table, public]),
    {ok, Listener} = gen_tcp:listen(9000, [{packet, http}, {active, false}, {reuseaddr, true}, {backlog, 128}]),
    accept(Listener).

accept(Listener) ->
    {ok, Socket} = gen_tcp:accept(Listener),
    spawn(fun() -> answer(Socket, gen_tcp:recv(Socket, 0)) end),
    accept(Listener).

answer(Socket, {ok, {http_request, Method, {abs_path, [$/ | Item]}, _}}) ->
    skip_headers(Socket),
    List = [[Known, " "] || {Known} <- ets:tab2list(items)],
    gen_tcp:send(Socket, ["HTTP/1.0 200 OK\r\nAccess-Control-Allow-Origin: *\r\n\r\n", List]),
    gen_tcp:close(Socket),
    Method =:= 'POST' andalso receive after 20000 -> ets:insert(items, {Item}) end;
answer(Socket, _) ->
    gen_tcp:close(Socket).

skip_headers(Socket) ->
    case gen_tcp:recv(Socket, 0) of
        {ok, {http_header, _, _, _, _}} -> skip_headers(Socket);
        _ -> ok
    end.
