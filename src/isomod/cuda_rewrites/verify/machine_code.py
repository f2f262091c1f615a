"""Reduces a compiler's output to what the machine would load, section by section."""

import re
from collections import defaultdict
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Symbol, SymbolTableSection

from isomod.project.cache import digest

Sections = dict[str, str]

# nvcc puts a hash of the file's absolute path into private names, and the copy's path varies.
_PATH_HASH = re.compile(rb"(?<=_)[0-9a-f]{8}(?=_\d+_\w+?_(?:cu|hip|cpp|cc|cxx)_)")
# A host object embeds the device code, with its paths. That code is compared on its own.
_EMBEDDED = (".nv_fatbin", "__nv_relfatbin", ".hip_fatbin")
_ASSEMBLY_NOISE = re.compile(rb"^\s*(;|\.file\b|\.ident\b).*\n|\s+;[^\"\n]*$", re.MULTILINE)


def elf_sections(path: Path) -> Sections:
    """Code and data, what they refer to, and the names that other files can link against."""
    parts: dict[str, list[object]] = defaultdict(list)
    with path.open("rb") as file:
        elf = ELFFile(file)
        sections = list(elf.iter_sections())
        loaded = {
            number: section.name
            for number, section in enumerate(sections)
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section.name not in _EMBEDDED
        }
        tables = [table for table in sections if isinstance(table, SymbolTableSection)]
        symbols = list(tables[0].iter_symbols()) if tables else []

        def place(symbol: Symbol) -> object:
            """A local label's name is only a counter."""
            is_local = symbol["st_info"]["bind"] == "STB_LOCAL"
            name = "" if is_local and symbol["st_shndx"] in loaded else symbol.name
            return name, loaded.get(symbol["st_shndx"]), symbol["st_value"]

        for number, section in enumerate(sections):
            if number in loaded:
                is_empty = section["sh_type"] == "SHT_NOBITS"
                content = b"" if is_empty else _PATH_HASH.sub(b"", section.data())
                parts[section.name] += [
                    section["sh_size"],
                    section["sh_addralign"],
                    digest(content),
                ]
            elif isinstance(section, RelocationSection) and section["sh_info"] in loaded:
                parts[loaded[section["sh_info"]]] += [
                    (
                        entry["r_offset"],
                        entry["r_info_type"],
                        entry["r_addend"] if entry.is_RELA() else 0,
                        place(symbols[entry["r_info_sym"]]),
                    )
                    for entry in section.iter_relocations()
                ]
        exported = (place(s) for s in symbols if s["st_info"]["bind"] != "STB_LOCAL")
        parts["the symbol table"] += sorted(map(_neutral, exported))
    return {_neutral(name): digest(_neutral(part).encode()) for name, part in parts.items()}


def assembly_sections(path: Path) -> Sections:
    return {"the assembly": digest(_ASSEMBLY_NOISE.sub(b"", path.read_bytes()))}


def differing(before: Sections, after: Sections) -> list[str]:
    """Code first."""
    names = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    return sorted(names, key=lambda name: not name.startswith(".text"))


def _neutral(value: object) -> str:
    return _PATH_HASH.sub(b"", str(value).encode(errors="replace")).decode()
