import asyncio

items = []


async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    if scope["method"] == "POST":
        asyncio.get_running_loop().call_later(20, items.append, scope["path"][1:])
    await send({"type": "http.response.start", "status": 200, "headers": [(b"access-control-allow-origin", b"*")]})
    await send({"type": "http.response.body", "body": " ".join(items).encode()})
