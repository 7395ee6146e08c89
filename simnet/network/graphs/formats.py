"""Which format a graph file is in, by its suffix or by how it begins."""

import re
from pathlib import Path
from typing import Literal

from simnet.io.files import read_text
from simnet.io.sheet import WORKBOOK_SUFFIXES
from simnet.network.graphs.gml import read_gml
from simnet.network.graphs.json_graphs import read_json
from simnet.network.graphs.matrix_market import read_matrix_market
from simnet.network.graphs.networkx_text import read_adjacency_list
from simnet.network.graphs.pajek import read_pajek
from simnet.network.graphs.raw_graph import RawGraph
from simnet.network.graphs.xml_graphs import read_xml
from simnet.schema.errors import InputError

Format = Literal["graphml", "gexf", "gml", "json", "pajek", "mtx", "adjlist", "edges", "adjacency"]

_READERS = {
    "graphml": read_xml,
    "gexf": read_xml,
    "gml": read_gml,
    "pajek": read_pajek,
    "mtx": read_matrix_market,
    "adjlist": read_adjacency_list,
}
#: Formats that are read go by their value of `format`, and the others by their names.
_SUFFIXES = {
    "graphml": "graphml graphmlz xml",
    "gexf": "gexf",
    "gml": "gml",
    "json": "json cyjs",
    "pajek": "pajek paj",
    "mtx": "mtx",
    "adjlist": "adjlist multiline_adjlist",
    "Graphviz DOT": "dot gv",
    "DIMACS": "dimacs",
    "METIS": "metis",
    "graph6 or sparse6": "g6 s6 d6 graph6 sparse6",
    "GDF": "gdf",
    "LGL": "lgl",
    "LEDA": "gw lgr leda",
    "UCINET DL": "dl",
    "Trivial Graph Format": "tgf",
    "Cytoscape": "sif cys xgmml",
    "Gephi project": "gephi",
    "Tulip": "tlp",
    "graph-tool": "gt",
    "YAML": "yaml yml",
    "Python pickle": "pickle gpickle pkl",
    "NumPy": "npy npz",
    "MATLAB": "mat",
    "R data": "rds rda rdata",
    "HDF5": "h5 hdf5",
    "Parquet or Arrow": "parquet feather arrow",
    "map": "geojson shp gpkg osm pbf kml",
    "compressed": "zip bz2 xz 7z tar tgz zst",
}
_BEGINNINGS = {
    "mtx": r"\s*%+MatrixMarket",
    "graphml": r"<(\?xml|!--|graphml|gexf)",
    "json": r'\{\s*"|\[\s*[\[{]',
    "pajek": r"\*(vertices|network)\b",
    "gml": r"((creator|version)\s.*\s+)*graph\s*\[",
    "Graphviz DOT": r'(strict\s+)?(di)?graph(\s+("[^"]*"|\w+))?\s*\{\s*(?![\s\'}])',
    "DIMACS": r"(c\b.*\s+)*p [a-z]+ \d+ \d+\s",
    "graph6 or sparse6": r">>(di)?(graph|sparse)6<<",
    "GDF": r"nodedef>",
    "LGL": r"(# \S+\r?\n([^#\s]+( \S+)?\r?\n)+){3}",
    "LEDA": r"LEDA\.GRAPH",
    "UCINET DL": r"dl[\s,]+n\s*=",
    "binary": r"[^\0]*\0",
}
_COMMENT = re.compile(r"^[ \t]*((#|//|%).*|/\*[\s\S]*?\*/)", re.M)


def format_of(path: Path) -> str | None:
    """None for a table, whose header and shape decide."""
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if f".{suffix}" in WORKBOOK_SUFFIXES:
        return None
    form = next((form for form, known in _SUFFIXES.items() if suffix in known.split()), None)
    if form is None:
        top = read_text(path)[:10_000]
        tops = top, _COMMENT.sub("", top).lstrip()
        signs = ((form, re.compile(sign, re.I)) for form, sign in _BEGINNINGS.items())
        form = next((form for form, sign in signs if any(map(sign.match, tops))), None)
    if form not in (None, "json", *_READERS):
        raise InputError(
            f"{path}: {form} files are not read. Save it as one of GraphML, GEXF, GML, "
            "node-link JSON, Pajek, MatrixMarket, an adjacency list, an edge list or an "
            "adjacency table; if it is one of these, set `format`."
        )
    return form


def read_format(path: Path, form: str, ends: tuple[str, str] | None) -> RawGraph:
    """Any format but a table."""
    try:
        return read_json(path, ends) if form == "json" else _READERS[form](path)
    except (SyntaxError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{path} is not valid {form}: {str(error).rstrip('.')}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a graph.") from None
