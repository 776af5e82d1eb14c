"""The subprocess in which the `learnsim` command traces a custom model.

The command embeds this file and runs it with `python3 -c`, so no learnsim package needs to be
installed. File descriptor 3 is a socket that carries frames, each a 64-bit length and that many
bytes. The exchange is:

1. This process sends a frame that is empty or says why it cannot be used, and then its version.
2. Unless its cache has their bytecode for that version, the command sends the modules, and this
   process replies with their bytecode.
3. The command sends an empty frame, and then the bytecode.
4. Each later frame is a request for _model_server.py.
"""

import _thread
import importlib
import importlib.machinery
import importlib.util
import marshal
import os
import select
import signal
import struct
import sys
from types import CodeType, ModuleType

SOCKET_DESCRIPTOR = 3
MIN_PYTHON_VERSION = (3, 11)
FRAME_HEADER = struct.Struct("<Q")
PACKAGE_SOURCE = """
from learnsim._tracer import Model, when

def __getattr__(name):
    raise AttributeError(
        f"learnsim.{name} is not available while the learnsim command loads a model; "
        'put the code that uses it under `if __name__ == "__main__":`'
    )
"""


class Channel:
    def __init__(self) -> None:
        os.set_inheritable(SOCKET_DESCRIPTOR, False)
        self._input = os.fdopen(SOCKET_DESCRIPTOR, "rb")
        self._output = os.fdopen(SOCKET_DESCRIPTOR, "wb", closefd=False)

    def receive_frame(self) -> bytes:
        """Returns an empty frame at the end of the stream."""
        header = self._input.read(FRAME_HEADER.size)
        return self._input.read(FRAME_HEADER.unpack(header)[0]) if header else b""

    def send_frame(self, frame: bytes) -> None:
        self._output.write(FRAME_HEADER.pack(len(frame)))
        self._output.write(frame)
        self._output.flush()


class EmbeddedImporter:
    """Imports modules from bytecode, by path without the suffix, such as learnsim/__init__."""

    def __init__(self, code_by_path: "dict[str, CodeType]") -> None:
        self._code_by_path = code_by_path

    def find_spec(self, name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
        stem = name.replace(".", "/")
        for path in (stem, stem + "/__init__"):
            if path in self._code_by_path:
                return importlib.machinery.ModuleSpec(
                    name,
                    self,  # type: ignore[arg-type]
                    loader_state=path,
                    is_package=path != stem,
                )
        return None

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        code = self._code_by_path[module.__spec__.loader_state]
        module.__file__ = code.co_filename
        exec(code, vars(module))


def compile_modules(modules: bytes) -> bytes:
    """`modules` has the path and the text of each module, and a null byte after each of them."""
    fields = ["learnsim/__init__", PACKAGE_SOURCE, *modules.decode().split("\0")]
    sources = {fields[index - 1]: fields[index] for index in range(1, len(fields), 2)}
    return marshal.dumps(
        {path: compile(text, f"/<embedded>/{path}.py", "exec") for path, text in sources.items()}
    )


def exit_with_parent() -> None:
    """Ends this process when the command closes the socket, even if the user's code is running."""
    poller = select.poll()
    poller.register(SOCKET_DESCRIPTOR, select.POLLHUP)
    poller.poll()
    os._exit(0)


def find_missing_requirement() -> str:
    if sys.version_info < MIN_PYTHON_VERSION:
        return "is older than Python {}.{}; install a newer one".format(*MIN_PYTHON_VERSION)
    try:
        importlib.import_module("numpy")
    except ImportError as error:
        return f"cannot import NumPy ({error}); run `{sys.executable} -m pip install numpy`"
    return ""


def main() -> None:
    # The command reports an interruption itself, so no traceback is printed.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _thread.start_new_thread(exit_with_parent, ())
    # `-c` adds the working directory, whose files could shadow the standard library.
    if sys.path[0] == "":
        del sys.path[0]
    channel = Channel()
    missing_requirement = find_missing_requirement()
    channel.send_frame(missing_requirement.encode(errors="replace"))
    if missing_requirement:
        return
    channel.send_frame(importlib.util.MAGIC_NUMBER + f"{sys.version} {sys.flags.optimize}".encode())
    for modules in iter(channel.receive_frame, b""):
        channel.send_frame(compile_modules(modules))
    sys.meta_path.insert(0, EmbeddedImporter(marshal.loads(channel.receive_frame())))

    server = importlib.import_module("learnsim._model_server").ModelServer()
    for request in iter(channel.receive_frame, b""):
        channel.send_frame(server.handle_request(request))


if __name__ == "__main__":
    main()
