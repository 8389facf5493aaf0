"""A kernel function as text."""

from sumrule.compiler.kernel.ir import CONTROL, Block, Code, Function, Value


def show(function: Function) -> str:
    names: dict[Value, str] = {parameter: f"p{k}" for k, parameter in enumerate(function.parameters)}
    lines: dict[Block, list[str]] = {}

    def name(value: Value) -> str:
        if value.code is Code.CONSTANT:
            return repr(value.attr)
        if value not in names:
            label = value.attr[0].name if value.code is Code.OP else value.code.name.lower()
            if value.code is Code.CALL and value.attr.callee:
                label += f" {value.attr.callee.name}"
            text = " ".join([label, *map(name, value.args[:2] if value.code is Code.REQUIRE else value.args)])
            names[value] = f"v{len(names)}"
            lines[value.block].append(text if value.type is None else f"{names[value]} = {text}")
        return names[value]

    def block(body: Block) -> list[str]:
        lines[body] = []
        for statement in body.statements:
            if statement.code not in CONTROL:
                name(statement)
                continue
            inner, code = statement.attr, statement.code
            names[inner.index] = f"i{inner.depth}"
            inside, test = block(inner), name(statement.args[0])
            head = {Code.IF: f"if {test}", Code.REPEAT: f"repeat while {test}"}
            lines[body].append(head.get(code, f"{code.name.lower()} {names[inner.index]} < {test}") + ":")
            lines[body] += [f"    {line}" for line in inside]
        return lines[body]

    heading = f"{function.name}({', '.join(names.values())}):"
    return "\n".join([heading, *(f"    {line}" for line in block(function.body))])
