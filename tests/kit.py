"""Small suites and grids for the tests."""

import toolexp as tx


def tool(name, description="Does a thing. Then another.", **properties):
    schemas = {k: {"type": v} if isinstance(v, str) else v for k, v in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def case(id, *calls, **fields):
    """A case whose query is its id. A call is a tool's name, or as in a cases file."""
    calls = [{"tool": call} if isinstance(call, str) else call for call in calls]
    return {"id": id, "query": id, "calls": calls, **fields}


def suite(cases=None, tools=None):
    return tx.Suite.load(tools or [tool("a"), tool("b")], cases or [case("c1", "a")])


def grid(server, of=None, route="openai", table=None, **settings):
    """A grid whose one model is a scripted server, asked in sequence and without retries."""
    table = server.model(route, **{"concurrency": 1, "retries": 0, **(table or {})})
    return tx.Grid(of or suite(), model="m", models={"m": table}, **settings)


def replies(*script):
    """A script that gives these replies in turn."""
    remaining = iter(script)
    return lambda body: next(remaining)
