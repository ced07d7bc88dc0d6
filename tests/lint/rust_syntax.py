"""Reads a crate's tree of modules: what each defines, imports and mentions, outside its tests."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tree_sitter_rust
from tree_sitter import Language, Node, Parser, Range

RUST = Language(tree_sitter_rust.language())
# These match an attribute without its spaces.
TEST_ONLY = re.compile(r"#!?\[cfg\((test\)|all\(([^()]*,)?test[,)])")
FILE_ATTRIBUTE = re.compile(r'\bpath="([^"]+)"')
PLAIN_PATH = re.compile(r"(?:::)?(\w+(?:::\w+)*)")

PATHS = {"identifier", "type_identifier", "scoped_identifier", "scoped_type_identifier"}
TOKEN_GROUPS = {"token_tree", "token_repetition"}
WITHOUT_PATHS = {"label", "lifetime", "visibility_modifier"}
# The grammar puts their attributes inside them, and not before.
HOLD_THEIR_ATTRIBUTES = {"match_arm", "field_initializer", "shorthand_field_initializer"}


@dataclass(frozen=True)
class RustPath:
    segments: tuple[str, ...]
    line: int
    is_macro_call: bool = False

    def __str__(self) -> str:
        return "::".join(self.segments)


@dataclass(frozen=True)
class Use:
    path: RustPath
    # The name that it brings into scope, or `*`.
    name: str
    is_public: bool


@dataclass(eq=False)
class Module:
    name: str
    file: str
    parent: Module | None = None
    # Several modules share a name when each is for another system.
    children: dict[str, list[Module]] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    macros: set[str] = field(default_factory=set)
    uses: list[Use] = field(default_factory=list)
    # Every path and bare name in the code, outside `use`.
    mentions: list[RustPath] = field(default_factory=list)

    def walk(self) -> Iterator[Module]:
        yield self
        for variants in self.children.values():
            for child in variants:
                yield from child.walk()

    def lineage(self) -> list[Module]:
        """From the crate's root to this module."""
        return [*self.parent.lineage(), self] if self.parent else [self]


def text_of(node: Node) -> str:
    """Without spaces, and with each name in its usual form."""
    text = "".join((node.text or b"").decode().split())
    return re.sub(r"\br#|\$(?=crate\b)", "", text)


def line_of(node: Node) -> int:
    return node.start_point.row + 1


def segments_of(node: Node | None) -> tuple[str, ...]:
    """Empty unless it is a path of names alone."""
    match = node and PLAIN_PATH.fullmatch(text_of(node))
    return tuple(match[1].split("::")) if match else ()


def declared_name(node: Node) -> Node | None:
    """The name that an item, a variant or a variable is given. It mentions nothing."""
    if node.type.endswith("_item") or node.type in ("enum_variant", "macro_definition"):
        return node.child_by_field_name("name")
    pattern = node.child_by_field_name("pattern")
    is_variable = node.type in ("let_declaration", "parameter")
    return pattern if is_variable and pattern and pattern.type == "identifier" else None


def read_use(tree: Node, prefix: tuple[str, ...], is_public: bool) -> Iterator[Use]:
    if tree.type == "use_list":
        for branch in tree.named_children:
            yield from read_use(branch, prefix, is_public)
        return
    if branches := tree.child_by_field_name("list"):
        yield from read_use(
            branches, prefix + segments_of(tree.child_by_field_name("path")), is_public
        )
        return
    is_glob = tree.type == "use_wildcard"
    alias = tree.child_by_field_name("alias")
    own = segments_of(tree.child(0) if is_glob or alias else tree)
    if own or is_glob:
        segments = prefix if prefix and own == ("self",) else prefix + own
        name = "*" if is_glob else text_of(alias) if alias else segments[-1]
        yield Use(RustPath(segments, line_of(tree)), name, is_public)


def paths_among(tokens: list[Node]) -> Iterator[RustPath]:
    """Of a macro's tokens, which the grammar leaves unparsed."""
    words = ["()" if token.type in TOKEN_GROUPS else text_of(token) for token in tokens]
    for start, word in enumerate(words):
        # Not a field, a lifetime, a variable, or the rest of a path.
        if not word.isidentifier() or start > 0 and words[start - 1] in (".", "'", "let", "::"):
            continue
        end = start + 1
        while words[end : end + 1] == ["::"] and "".join(words[end + 1 : end + 2]).isidentifier():
            end += 2
        is_field = words[start + 1 : start + 2] == [":"]
        if not is_field:
            is_call = words[end : end + 2] == ["!", "()"]
            yield RustPath(tuple(words[start:end:2]), line_of(tokens[start]), is_call)


@dataclass
class Reader:
    """Fills in one module from its file's syntax tree."""

    root: Path
    source: bytes
    module: Module
    # Where the files of the module's children are.
    folder: Path

    def read_children(self, parent: Node, is_top_level: bool = False) -> None:
        attributes: list[str] = []
        name = declared_name(parent)
        for node in parent.named_children:
            if node.type == "inner_attribute_item":
                if TEST_ONLY.match(text_of(node)):
                    return
            elif node.type == "attribute_item":
                attributes.append(text_of(node))
            elif not node.is_extra and node != name:
                if not any(map(TEST_ONLY.match, attributes)):
                    self.read(node, attributes, is_top_level)
                if parent.type not in HOLD_THEIR_ATTRIBUTES:
                    attributes = []

    def read(self, node: Node, attributes: list[str], is_top_level: bool) -> None:
        if node.type == "mod_item":
            self.read_child_module(node, FILE_ATTRIBUTE.findall("".join(attributes)))
        elif node.type == "use_declaration":
            *before, tree = node.named_children
            is_public = any(child.type == "visibility_modifier" for child in before)
            self.module.uses += read_use(tree, (), is_public)
        elif node.type == "token_tree":
            self.read_macro_tokens(node)
        elif node.type in PATHS and (segments := segments_of(node)):
            is_call = node.parent is not None and node.parent.type == "macro_invocation"
            self.module.mentions.append(RustPath(segments, line_of(node), is_call))
        elif node.type in PATHS:
            # As in `Vec::<T>::new`, the last name belongs to the type before it.
            if qualifier := node.child_by_field_name("path"):
                self.read(qualifier, [], is_top_level=False)
        elif node.type not in WITHOUT_PATHS:
            name = declared_name(node)
            if name and node.type == "macro_definition":
                self.module.macros.add(text_of(name))
            elif name and is_top_level:
                self.module.items.add(text_of(name))
            self.read_children(node)

    def read_macro_tokens(self, group: Node) -> None:
        """Braces often hold plain Rust. Elsewhere, anything that looks like a path counts."""
        opening, *tokens, closing = group.children
        if opening.type == "{":
            inside = Range(
                opening.end_point, closing.start_point, opening.end_byte, closing.start_byte
            )
            code = Parser(RUST, included_ranges=[inside]).parse(self.source).root_node
            if not code.has_error:
                self.read_children(code)
                return
        self.module.mentions += paths_among(tokens)
        for token in tokens:
            if token.type in TOKEN_GROUPS:
                self.read_macro_tokens(token)

    def read_child_module(self, node: Node, named_files: list[str]) -> None:
        name = text_of(declared_name(node) or node)
        parent = self.module
        variants = parent.children.setdefault(name, [])
        if body := node.child_by_field_name("body"):
            variants.append(Module(name, parent.file, parent))
            inline = Reader(self.root, self.source, variants[-1], self.folder / name)
            inline.read_children(body, is_top_level=True)
            return
        for named in named_files:
            file = Path(os.path.normpath((self.root / parent.file).parent / named))
            variants.append(parse_file(self.root, file, name, parent, file.parent))
        if not named_files:
            file = self.folder / name / "mod.rs"
            file = file if file.exists() else self.folder / f"{name}.rs"
            variants.append(parse_file(self.root, file, name, parent, self.folder / name))


def parse_file(root: Path, file: Path, name: str, parent: Module | None, folder: Path) -> Module:
    module = Module(name, file.relative_to(root).as_posix(), parent)
    source = file.read_bytes()
    code = Parser(RUST).parse(source).root_node
    if code.has_error:
        while broken := [child for child in code.children if child.has_error]:
            code = broken[0]
        raise SyntaxError(f"{module.file}:{line_of(code)}: tree-sitter cannot parse this")
    Reader(root, source, module, folder).read_children(code, is_top_level=True)
    return module
