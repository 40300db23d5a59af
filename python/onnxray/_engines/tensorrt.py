"""TensorRT, which builds an engine for the sizes of the inputs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorrt as trt
from cuda.bindings import runtime as cuda

NAME = f"TensorRT {trt.__version__}"
EXACT = {"TF32": "0"}


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0] == cuda.cudaError_t.cudaErrorMemoryAllocation:
        raise MemoryError("on the GPU")
    if answer[0] != cuda.cudaError_t.cudaSuccess:
        raise RuntimeError(answer[0].name)
    return answer[-1]


class _Log(trt.ILogger):  # type: ignore[misc]
    """A call that fails returns None or False, and tells the cause only here."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: list[str] = []

    def log(self, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self.errors.append(message)

    def need(self, result: Any) -> Any:
        errors, self.errors = self.errors, []
        if result is None or result is False:
            raise RuntimeError(errors[0] if errors else "TensorRT gives no cause")
        return result


class _Memory(trt.IOutputAllocator):  # type: ignore[misc]
    """The GPU's copy of each input and output. An output's size may depend on the values."""

    def __init__(self) -> None:
        trt.IOutputAllocator.__init__(self)
        self.blocks: dict[str, tuple[int, int]] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}

    def reallocate_output(self, name: str, memory: Any, size: int, alignment: int) -> int:
        address, held = self.blocks.get(name, (0, -1))
        if held < size:
            _checked(cuda.cudaFree(address))
            self.blocks[name] = (int(_checked(cuda.cudaMalloc(max(size, 1)))), size)
        return self.blocks[name][0]

    def reallocate_output_async(
        self, name: str, memory: Any, size: int, alignment: int, stream: Any
    ) -> int:
        return self.reallocate_output(name, memory, size, alignment)

    def notify_shape(self, name: str, shape: Any) -> None:
        self.shapes[name] = tuple(shape)

    def __del__(self) -> None:
        for address, _ in self.blocks.values():
            cuda.cudaFree(address)


# The runtime keeps using the first log that it was given.
_LOG = _Log()
_checked(cuda.cudaFree(0))
trt.init_libnvinfer_plugins(_LOG, "")


def _copy(target: int, source: int, size: int) -> None:
    _checked(cuda.cudaMemcpy(target, source, size, cuda.cudaMemcpyKind.cudaMemcpyDefault))


def _infer(context: Any, memory: _Memory, inputs: dict[str, Any], names: list[str]) -> list[Any]:
    engine, on_host = context.engine, {}
    for name, array in inputs.items():
        _LOG.need(context.set_input_shape(name, array.shape))
        address = array.ctypes.data
        if engine.get_tensor_location(name) == trt.TensorLocation.DEVICE:
            address = memory.reallocate_output(name, None, array.nbytes, 0)
            _copy(address, array.ctypes.data, array.nbytes)
        _LOG.need(context.set_tensor_address(name, address))
    types = {name: trt.nptype(engine.get_tensor_dtype(name)) for name in names}
    for name in names:
        if engine.get_tensor_location(name) == trt.TensorLocation.DEVICE:
            _LOG.need(context.set_output_allocator(name, memory))
        else:
            on_host[name] = np.empty(tuple(context.get_tensor_shape(name)), types[name])
            _LOG.need(context.set_tensor_address(name, on_host[name].ctypes.data))
    _LOG.need(context.execute_async_v3(0))
    _checked(cuda.cudaDeviceSynchronize())
    for name in set(names) - on_host.keys():
        array = on_host[name] = np.empty(memory.shapes[name], types[name])
        if array.size:
            _copy(array.ctypes.data, memory.blocks[name][0], array.nbytes)
    return [on_host[name] for name in names]


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    builder, runtime, memory = trt.Builder(_LOG), trt.Runtime(_LOG), _Memory()
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _LOG)
    _LOG.need(parser.parse_from_file(path))
    fed = [network.get_input(index) for index in range(network.num_inputs)]
    names = [network.get_output(index).name for index in range(network.num_outputs)]

    # The network's weights belong to the parser, which must live as long.
    @functools.lru_cache(maxsize=1)
    def built(*sizes: tuple[int, ...], owner: Any = parser) -> Any:
        config, profile = builder.create_builder_config(), builder.create_optimization_profile()
        for key, value in options.items():
            change = config.clear_flag if value == "0" else config.set_flag
            change(trt.BuilderFlag.__members__[key])
        for tensor, size in zip(fed, sizes, strict=True):
            fix = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
            fix(tensor.name, size, size, size)
        config.add_optimization_profile(profile)
        plan = _LOG.need(builder.build_serialized_network(network, config))
        return _LOG.need(runtime.deserialize_cuda_engine(plan)).create_execution_context()

    def run(inputs: dict[str, Any]) -> list[Any]:
        arrays = {x.name: np.asarray(inputs[x.name], order="C") for x in fed}
        sizes = [
            tuple(arrays[x.name].ravel().tolist()) if x.is_shape_tensor else arrays[x.name].shape
            for x in fed
        ]
        return _infer(_LOG.need(built(*sizes)), memory, arrays, names)

    return run
