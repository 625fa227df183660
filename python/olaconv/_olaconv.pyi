"""The C API. Every array and stream is an address, and 0 is NULL."""

from ._problem.structs import Gradients, Options, Problem, Shape, StreamingProblem, Tensor

class Plan:
    def __init__(self, problem: Problem, options: Options, /) -> None: ...
    def describe(self) -> str: ...
    def execute(
        self,
        prepared: Filter,
        x: int,
        y: int,
        workspace: int,
        stream: int,
        values: int,
        bias: int,
        /,
    ) -> None:
        """Unless `values` is 0, it updates the filter first."""

    @property
    def solver(self) -> str: ...
    @property
    def backend(self) -> str: ...
    @property
    def algorithm(self) -> str: ...
    @property
    def estimated_seconds(self) -> float: ...
    @property
    def filter_size(self) -> int: ...
    @property
    def workspace_size(self) -> int: ...
    @property
    def callers_workspace_size(self) -> int:
        """0 with host memory, where the plan holds the workspace."""

class Filter:
    def __init__(self, plan: Plan, values: int, bias: int, stream: int, /) -> None: ...
    def update(self, values: int, bias: int, stream: int, /) -> None: ...

class GradientPlan:
    def __init__(self, problem: Problem, gradients: Gradients, options: Options, /) -> None: ...
    def describe(self) -> str: ...
    def execute(
        self,
        x: int,
        values: int,
        dy: int,
        dx: int,
        dw: int,
        db: int,
        workspace: int,
        stream: int,
        /,
    ) -> None: ...
    @property
    def callers_workspace_size(self) -> int: ...
    @property
    def filter_gradient_workspace_size(self) -> int: ...

class Streaming:
    def __init__(
        self, problem: StreamingProblem, options: Options, values: int, stream: int, /
    ) -> None: ...
    def process(
        self, x_tensor: Tensor, x: int, y_tensor: Tensor, y: int, stream: int, /
    ) -> None: ...
    def update(self, values: int, fade: int, stream: int, /) -> None: ...
    def output_length(self, count: int, /) -> int: ...
    def flush(self, y_tensor: Tensor, y: int, stream: int, /) -> None: ...
    def reset(self) -> None: ...
    @property
    def backend(self) -> str: ...
    @property
    def pending(self) -> int: ...

class GraphWatch:
    def __init__(self, capturing_stream: int, /) -> None: ...
    @property
    def is_released(self) -> bool: ...

def graph_releases() -> int:
    """How many watched graphs have been released."""

def capture_id(stream: int, /) -> int: ...
def version() -> str: ...
def check_backend(backend: str, /) -> None: ...
def check_options(options: Options, /) -> None: ...
def output_geometry(problem: Problem, mode: str | None) -> tuple[Shape, Shape, Shape]:
    """The pads before and after, which are the problem's without a mode; and the output's shape."""

def convolve(
    problem: Problem, options: Options, x: int, values: int, bias: int, y: int, /
) -> None: ...
def bytes_of(problem: Problem, /) -> bytes:
    """Those of its C struct, which are equal if the problems are."""

def separate(weights: Tensor, values: int, /) -> bytes | None: ...
def normalise_windows(
    shape: Shape,
    taps: Shape,
    scale: float,
    least_variance: float,
    least_divisor: float,
    is_double: bool,
    samples: int,
    products: int,
    /,
) -> None:
    """For packed host arrays of three axes; see binding/windows.h."""

def address_of(array: object, /) -> int: ...
def has_only(values: tuple[object, ...], types: frozenset[type], /) -> bool:
    """Whether each value has one of the types, or is a tuple of such values."""

def fingerprint(start: int, size: int, seed: int, /) -> int: ...
def copy_of(start: int, size: int, /) -> bytes: ...
def equals_copy(start: int, copy: bytes, /) -> bool: ...
