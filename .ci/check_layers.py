"""Checks that each topic includes only itself and the topics in the rows above its own.

Also checks that no two headers define one type: the linker would merge their inline members.
"""

import re
import sys
from pathlib import Path

ROWS = (
    ("core",),
    ("formula",),
    ("numerics",),
    ("model",),
    ("grid", "sampling"),
    ("family",),
    ("projection", "geometry"),
    ("finite",),
    ("filter", "study", "finance"),
    ("io",),
    ("run",),
)
ROW_OF = {topic: row for row, topics in enumerate(ROWS) for topic in topics}
INCLUDE = re.compile(r'\s*#\s*include\s+(?:"(?:\.\./)*|<(?=fisherflow/))(fisherflow/)?(\w+)/')
NAMESPACE = re.compile(r"^namespace ([\w:]+)", re.MULTILINE)
TYPE = re.compile(r"^(?:class|struct|enum class) (\w+)(?: final)?(?: : [^{;]+)? \{", re.MULTILINE)


def faults(file: Path, topic: str, is_public: bool) -> list[str]:
    """A line for each include of `file` that breaks the layering."""
    if topic not in ROW_OF:
        return [f"{file}: the topic '{topic}' is in no row of {Path(__file__).name}"]
    found = []
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
        if not (match := INCLUDE.match(line)):
            continue
        names_public, included = match.groups()
        if included != topic and ROW_OF.get(included, len(ROWS)) >= ROW_OF[topic]:
            found.append(f"{file}:{number}: {topic} may not include {included}")
        elif is_public and not names_public:
            found.append(f"{file}:{number}: a public header may not include one from src/")
    return found


def twin_types(headers: list[Path]) -> list[str]:
    """A line for each type that an earlier header has defined."""
    homes: dict[tuple[str, str], Path] = {}
    found = []
    for header in headers:
        text = header.read_text(encoding="utf-8")
        for name in TYPE.findall(text):
            home = homes.setdefault((NAMESPACE.findall(text)[0], name), header)
            if home != header:
                found.append(f"{header}: {name} is also defined in {home}")
    return found


def main() -> int:
    root = Path(__file__).resolve().parents[1]
    found = [
        fault
        for folder, is_public in ((root / "include/fisherflow", True), (root / "src", False))
        for file in sorted(folder.rglob("*.[ch]pp"))
        for fault in faults(file, file.relative_to(folder).parts[0], is_public)
    ]
    found += twin_types(sorted([*root.glob("include/**/*.hpp"), *root.glob("src/**/*.hpp")]))
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
