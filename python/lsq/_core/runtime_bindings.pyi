"""Types of cpp/bindings/runtime.cpp."""

level: str
lanes: int
compiler: str
eigen_version: tuple[int, int, int]

class NonFinite(ValueError): ...
class NotConverged(ValueError): ...

def thread_count() -> int: ...
def exchange_thread_count(count: int, whole_process: bool, /) -> int: ...
def require_memory(size: float, /) -> None: ...

class TraceEvent:
    kind: int
    seconds: float
    object: int
    step: int
    file: str
    line: int

def start_trace() -> None: ...
def stop_trace() -> list[TraceEvent]: ...
