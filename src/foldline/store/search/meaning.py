"""Search by meaning: a local sentence model, and the vectors that it gives the talk."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from itertools import takewhile
from os import PathLike, fspath
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from foldline.errors import FoldlineError, InvalidInput
from foldline.messages.lazy import lazy
from foldline.store import rows
from foldline.store.database import Sql
from foldline.store.search.index import Batch, Index
from foldline.store.search.passages import TALK

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

_NEEDS = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENS = 256
_SCALE = 127
"""Vectors have length 1, and are stored as a byte for each number."""
_NEAREST = 40


class Embedder:
    """An ONNX model with a `tokenizer.json`, by its name on the hub or in a folder.

    What the user and the agent said is embedded in the background, and found by words until then.
    """

    def __init__(self, name: str | PathLike[str]) -> None:
        if not all(map(find_spec, _NEEDS)):
            raise InvalidInput(
                "`embedder` needs pip install '.[embeddings]' in foldline's checkout"
            )
        self.name = fspath(name)
        self.is_loaded, self.is_open = False, True
        self._loading = Lock()

    def load(self) -> None:
        """May download it. A failure closes it, or every turn would try again."""
        with self._loading:
            try:
                self.is_loaded = self.is_open and bool(self._model)
            finally:
                self.is_open &= self.is_loaded

    def close(self) -> None:
        self.is_open = False

    def embed(self, texts: Sequence[str]) -> "NDArray[float32]":
        """One at a time: padding costs more than batches save, and changes a quantised result."""
        import numpy as np

        tokenizer, session = self._model
        wanted = [given.name for given in session.get_inputs()]
        vectors = []
        for text in takewhile(lambda _: self.is_open, texts):
            ids = np.array([tokenizer.encode(text.encode(errors="replace").decode()).ids])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            output = session.run(None, {name: inputs[name] for name in wanted})[0][0]
            vector = np.atleast_2d(output).mean(axis=0)
            vectors.append(vector / np.linalg.norm(vector))
        return np.array(vectors, dtype=np.float32)

    @lazy
    def _model(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        tokenizer = Tokenizer.from_file(self._file(["tokenizer.json"]))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_TOKENS)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        return tokenizer.compile(), onnxruntime.InferenceSession(self._file(_MODEL_FILES), settings)

    def _file(self, names: Sequence[str]) -> str:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        folder = Path(self.name).expanduser()
        for name in names:
            try:
                path = folder / name if folder.is_dir() else Path(hf_hub_download(self.name, name))
            except EntryNotFoundError:
                continue
            if path.is_file():
                return str(path)
        raise FoldlineError(f"the embedder {self.name} has no {' or '.join(names)}")


def _unembedded(index: Index, embedder: Embedder) -> list[tuple[int, Batch]]:
    """The user's turns come first, as they matter most and are few."""
    done = {row[:2] for row in _stored(index, embedder, "head, kind")}
    pairs = ((kind, batch) for kind in TALK for batch in index.batches if kind in batch.kinds)
    return [(kind, batch) for kind, batch in pairs if (batch.head, kind) not in done]


def embed_all(index: Index, embedder: Embedder) -> None:
    embedder.load()
    for kind, batch in _unembedded(index, embedder) if embedder.is_open else ():
        ids = _ids(batch, kind)
        entries = index.entries(ids)
        texts = index.texts(entries.values())
        spans = {id: text[slice(*entries[id].passage[2:4])] for id, text in texts.items()}
        vectors = embedder.embed([spans.get(id, "") for id in ids])
        if not embedder.is_open:
            return
        data = (vectors * _SCALE).round().astype("int8").tobytes()
        index.database.write(
            partial(_write, (batch.head, rows.key(embedder.name), int(kind), data))
        )


def _write(row: tuple[int, str, int, bytes], sql: Sql) -> None:
    if sql("SELECT 1 FROM foldline_passages WHERE id = ?", row[:1]):  # else it is forgotten
        rows.insert(sql, "foldline_vectors", [row])


def nearest(index: Index, embedder: Embedder, query: str) -> dict[int, float]:
    """The cosines of each kind's nearest passages, among those that are embedded by now."""
    import numpy as np

    stored = (
        _stored(index, embedder, "head, kind, vectors")
        if embedder.is_loaded and embedder.is_open
        else []
    )
    if not stored:
        return {}
    (asked,) = embedder.embed([query]) / _SCALE
    found: dict[int, list[tuple[float, int]]] = {kind: [] for kind in TALK}
    for head, kind, data in stored:
        if batch := index.batch_of(head):
            ids = np.flatnonzero(np.frombuffer(batch.kinds, np.uint8) == kind) + head
            cosines = np.frombuffer(data, np.int8).reshape(len(ids), -1) @ asked
            best = np.argsort(-cosines)[:_NEAREST]
            found[kind] += zip(cosines[best].tolist(), ids[best].tolist(), strict=True)
    return {id: cosine for some in found.values() for cosine, id in sorted(some)[-_NEAREST:]}


def _ids(batch: Batch, kind: int) -> list[int]:
    return [id for id, its in enumerate(batch.kinds, batch.head) if its == kind]


def _stored(index: Index, embedder: Embedder, columns: str) -> list[tuple[Any, ...]]:
    return [
        row
        for heads in rows.batches([batch.head for batch in index.batches], rows.MAX_PARAMETERS)
        for row in index.database.read(
            f"SELECT {columns} FROM foldline_vectors"
            f" WHERE model = ? AND head IN {rows.marks(len(heads))}",
            (rows.key(embedder.name), *heads),
        )
    ]
