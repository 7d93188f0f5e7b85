"""Compressing one resource's documents, which are small and much alike, with trained dictionaries."""

from collections.abc import Iterable, Iterator, Mapping

import zstandard

from kubebraid.store.contract import Row

_NOTE = "dictionary/"
# How many documents each dictionary waits for. The first comes soon; the later ones have seen more.
_TRAIN_AFTER = (128, 4096, 131072)
_SAMPLES = 256
_LARGEST_SAMPLE = 32 << 10
_DICTIONARY_BYTES = 64 << 10
_LEVEL = 1


class Packer:
    """A body is one byte that numbers its dictionary (0 for none), then a zstd frame.

    New dictionaries appear in `unsaved`, and must be committed no later than the bodies that use them.
    """

    def __init__(self, notes: Mapping[str, bytes]) -> None:
        self.unsaved: dict[str, bytes] = {}
        self._decompressors = [zstandard.ZstdDecompressor().decompress]
        self._compress = zstandard.ZstdCompressor(_LEVEL).compress
        self._tag = b"\0"
        self._samples: list[bytes] = []
        self._packed = 0
        while dictionary := notes.get(f"{_NOTE}{len(self._decompressors)}"):
            self._adopt(dictionary)

    def pack(self, document: bytes) -> bytes:
        body = self._tag + self._compress(document)
        if (generation := self._tag[0]) < len(_TRAIN_AFTER) and len(document) <= _LARGEST_SAMPLE:
            self._packed += 1
            if self._packed % (_TRAIN_AFTER[generation] // _SAMPLES or 1) == 0:
                self._samples.append(body)
            if self._packed == _TRAIN_AFTER[generation]:
                self._train()
        return body

    def unpack(self, body: bytes) -> bytes:
        return self._decompressors[body[0]](body[1:])

    def unpack_rows(self, rows: Iterable[Row], needle: bytes) -> Iterator[Row]:
        """Those whose document holds `needle`, unpacked one at a time."""
        decompressors = self._decompressors
        for key, revision, body in rows:
            document = decompressors[body[0]](body[1:])
            if document.rfind(needle) >= 0:  # a third faster than `in`
                yield key, revision, document

    @staticmethod
    def unpacked_size(body: bytes) -> int:
        return zstandard.frame_content_size(body[1:])

    def _train(self) -> None:
        samples, self._samples, self._packed = self._samples, [], 0
        try:
            trained = zstandard.train_dictionary(
                _DICTIONARY_BYTES, [self.unpack(body) for body in samples], k=1000, d=8, f=18, level=_LEVEL
            )
        except zstandard.ZstdError:  # too little to learn from; the next samples may do
            return
        self.unsaved[f"{_NOTE}{len(self._decompressors)}"] = trained.as_bytes()
        self._adopt(trained.as_bytes())

    def _adopt(self, content: bytes) -> None:
        dictionary = zstandard.ZstdCompressionDict(content)
        self._tag = bytes([len(self._decompressors)])
        self._decompressors.append(zstandard.ZstdDecompressor(dict_data=dictionary).decompress)
        self._compress = zstandard.ZstdCompressor(_LEVEL, dictionary, write_dict_id=False).compress
