"""A model's tokenizer and chat template. Only this module needs the extra `ferrule[text]`."""

import datetime
import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from ._errors import FileError, InvalidArgument, InvalidModel

_CONTEXT_TOKENS = 4  # of a prompt, which decide how the first new token's space is written


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise FileError(f'cannot read "{path}": {error}') from error


def _refuse_messages(reason: str) -> NoReturn:
    raise InvalidArgument(f"the chat template refuses these messages: {reason}")


def _environment() -> ImmutableSandboxedEnvironment:
    """A template comes with the model, so it is not trusted. It expects transformers' helpers."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.globals["raise_exception"] = _refuse_messages
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    return environment


class Text:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tokenizer = self._load()

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def encode_chat(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        """The name of a special token within a message stays text, so that a message cannot end its
        turn. Such names pass through the template under an alias.
        """
        alias, names = secrets.token_hex(16), self._special_names

        def hidden(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: hidden(item) for key, item in value.items()}
            if isinstance(value, list | tuple):
                return [hidden(item) for item in value]
            if isinstance(value, str):
                return names.sub(lambda name: alias + name[0].encode().hex() + alias, value)
            return value

        ids: list[int] = []
        for i, part in enumerate(self._render(hidden(messages)).split(alias)):
            tokenizer = self._literal_tokenizer if i % 2 else self._tokenizer
            text = bytes.fromhex(part).decode() if i % 2 else part
            ids += tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def stream(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """A character may take several tokens, and comes out once it is whole."""
        stream = DecodeStream(list(after[-_CONTEXT_TOKENS:]), skip_special_tokens=True)
        for token in tokens:
            if piece := stream.step(self._tokenizer, token):
                yield piece

    def _load(self) -> Tokenizer:
        path = self._folder / "tokenizer.json"
        text = _read(path)
        try:
            tokenizer = Tokenizer.from_str(text)
        except Exception as error:  # the library has no narrower type
            raise InvalidModel(f'"{path}" is not a tokenizer: {error}') from error
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    @cached_property
    def _literal_tokenizer(self) -> Tokenizer:
        tokenizer = self._load()
        tokenizer.encode_special_tokens = True
        return tokenizer

    @cached_property
    def _special_names(self) -> re.Pattern[str]:
        added = self._tokenizer.get_added_tokens_decoder().values()
        names = sorted((token.content for token in added if token.special), key=len, reverse=True)
        return re.compile("|".join(map(re.escape, names)) or "(?!)")

    @cached_property
    def _config(self) -> dict[str, Any]:
        path = self._folder / "tokenizer_config.json"
        try:
            return dict(json.loads(_read(path))) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise InvalidModel(f'"{path}" is not a JSON object: {error}') from error

    @cached_property
    def _template(self) -> jinja2.Template:
        path = self._folder / "chat_template.jinja"
        source = _read(path) if path.exists() else self._config.get("chat_template")
        if isinstance(source, list):
            source = {each.get("name"): each.get("template") for each in source}.get("default")
        if not isinstance(source, str):
            raise InvalidModel(
                f'"{self._folder}" has no chat template, in chat_template.jinja or in '
                "tokenizer_config.json; `complete` takes plain text"
            )
        # transformers has a tag of its own, which only marks the assistant's text for training.
        source = re.sub(r"({%-?\s*(?:end)?)generation(\s*-?%})", r"\1with\2", source)
        return _environment().from_string(source)

    def _render(self, messages: object) -> str:
        tokens = {
            key: token.get("content") if isinstance(token, dict) else token
            for key, token in self._config.items()
            if key.endswith("_token") and token is not None
        }
        if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
            raise InvalidArgument(
                'messages must be a list like [{"role": "user", "content": "Hi"}]'
            )
        try:
            return self._template.render(messages=messages, add_generation_prompt=True, **tokens)
        except (jinja2.TemplateError, TypeError) as error:
            raise InvalidModel(f"the chat template failed on these messages: {error}") from error
