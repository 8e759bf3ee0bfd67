"""Other ways to write a statement, with the same meaning. Each gives the new lines or None."""

import ast
from itertools import count

_NAMES = (f"spelt{number}" for number in count())


def respelt(text, respelling):
    """With each statement inside a function rewritten, from the inside out."""

    def block(statements, is_inside):
        for node in statements:
            is_function = isinstance(node, ast.FunctionDef)
            for owner in (node, *getattr(node, "handlers", ())):
                for field in ("body", "orelse", "finalbody"):
                    if inner := getattr(owner, field, None):
                        setattr(owner, field, list(block(inner, is_inside or is_function)))
            new = respelling(node) if is_inside else None
            yield from ast.parse(new).body if new else [node]

    tree = ast.parse(text)
    tree.body = list(block(tree.body, is_inside=False))
    return ast.unparse(tree)


def _suite(statements):
    lines = (line for each in statements for line in ast.unparse(each).splitlines())
    return "".join(f"\n    {line}" for line in lines) or "\n    pass"


def _if(test, body, orelse):
    return f"if {test}:{_suite(body)}" + (f"\nelse:{_suite(orelse)}" if orelse else "")


def with_the_test_named(node):
    if isinstance(node, ast.If):
        name = next(_NAMES)
        return f"{name} = {ast.unparse(node.test)}\n{_if(name, node.body, node.orelse)}"
    return None


def with_a_flag_for_the_test(node):
    if isinstance(node, ast.If):
        name = next(_NAMES)
        flag = f"{name} = False\nif {ast.unparse(node.test)}:\n    {name} = True\n"
        return flag + _if(name, node.body, node.orelse)
    return None


def with_the_arms_swapped(node):
    is_if = isinstance(node, ast.If)
    return _if(f"not ({ast.unparse(node.test)})", node.orelse, node.body) if is_if else None


def with_nested_tests(node):
    match node:
        case ast.If(ast.BoolOp(ast.And(), [first, second]), body, []):
            return _if(ast.unparse(first), ast.parse(_if(ast.unparse(second), body, [])).body, [])
    return None


def with_a_guard_clause(node):
    match node:
        case ast.For(body=[*start, ast.If(test, then, orelse)]):
            guard = _if(f"not ({ast.unparse(test)})", [*orelse, ast.Continue()], [])
            node.body = [*start, *ast.parse(guard).body, *then]
    return None


def with_a_flag_for_the_break(node):
    match node:
        case ast.For(body=[*_, ast.If(_, [*_, ast.Break()] as then, [])], orelse=[]):
            name = next(_NAMES)
            then[-1:] = ast.parse(f"{name} = True").body
            node.body += ast.parse(f"if {name}:\n    break").body
            return f"{name} = False\n{ast.unparse(node)}"
    return None


def with_errors_raised_again(node):
    if isinstance(node, ast.For | ast.While):
        node.body = ast.parse(f"try:{_suite(node.body)}\nexcept Exception:\n    raise").body


def with_each_variable_logged(node):
    match node:
        case ast.Assign([ast.Name(name)]):
            return f"{ast.unparse(node)}\nimport mlflow\nmlflow.log_metric({name!r}, {name})"
    return None


ALL = [each for name, each in sorted(globals().items()) if name.startswith("with_")]
