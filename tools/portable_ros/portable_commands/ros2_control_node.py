"""`ros2 run controller_manager ros2_control_node`: runs the portable ROS 2's controller manager library through ctypes.

The symbols are those of controller_manager 4.47.0 and rclcpp for x86-64 libstdc++. In that ABI `this` is the first
argument, a returned object is written through a pointer before it, and objects are passed by address.
Of the executable's own parameters, such as `cpu_affinity` and `lock_memory`, none is read.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from ctypes import Array, Structure, byref, c_char, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any

_MANAGER = "_ZN18controller_manager17ControllerManager"
_CONST_MANAGER = "_ZNK18controller_manager17ControllerManager"
_STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
_OBJECT_SIZE = 2**20
"""Bytes. An upper bound, since the wheel has no headers that give an object's size."""
_NO_SIGNAL_HANDLERS = 3
"""rclcpp::SignalHandlerOptions::None"""
_PRIORITY = 50
"""Of the control loop under SCHED_FIFO, as in the upstream executable."""


class _Allocator(Structure):
    _fields_ = [(name, c_void_p) for name in ("allocate", "deallocate", "reallocate", "zero_allocate", "state")]


class _SharedPointer(Structure):
    """With a null `control_block` it does not own `address`."""

    _fields_ = [("address", c_void_p), ("control_block", c_void_p)]


class _String(Structure):
    _fields_ = [("data", c_char_p), ("length", c_size_t), ("capacity", c_size_t), ("padding", c_size_t)]


class _Vector(Structure):
    _fields_ = [("begin", c_void_p), ("end", c_void_p), ("capacity_end", c_void_p)]


def _create_string(text: bytes) -> _String:
    return _String(text, len(text), len(text))


def _allocate_object() -> Array[c_char]:
    return ctypes.create_string_buffer(_OBJECT_SIZE)


class ControllerManager:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._library = ctypes.CDLL("libcontroller_manager.so", ctypes.RTLD_GLOBAL)
        self._executor = _allocate_object()
        self._manager = _allocate_object()
        encoded = [os.fsencode(argument) for argument in arguments]
        self._init_rclcpp(encoded)
        self._call_symbol(
            "_ZN6rclcpp9executors22SingleThreadedExecutorC1ERKNS_15ExecutorOptionsE",
            self._executor,
            self._construct_object("_ZN6rclcpp15ExecutorOptionsC1Ev"),
        )
        self._call_symbol(
            f"{_MANAGER}C1ESt10shared_ptrIN6rclcpp8ExecutorEERK{_STRING}SC_RKNS2_11NodeOptionsE",
            self._manager,
            byref(_SharedPointer(ctypes.addressof(self._executor))),
            byref(_create_string(b"controller_manager")),
            byref(_create_string(b"")),
            self._create_node_options(encoded[1:]),
        )
        self._call_symbol(
            "_ZN6rclcpp8Executor8add_nodeESt10shared_ptrINS_4NodeEEb",
            self._executor,
            byref(_SharedPointer(ctypes.addressof(self._manager))),
            True,
        )

    def spin(self) -> None:
        """Returns after `cancel_spin`."""
        self._call_symbol("_ZN6rclcpp9executors22SingleThreadedExecutor4spinEv", self._executor)

    def run_control_loop(self, stop: threading.Event) -> None:
        """Calls read, update and write at the manager's `update_rate`, until `stop` is set."""
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
        period = 1 / self._call_symbol(f"{_CONST_MANAGER}15get_update_rateEv", self._manager)
        clock = c_void_p.from_buffer(self._construct_object(f"{_CONST_MANAGER}17get_trigger_clockEv", self._manager))
        cycle_symbols = [
            f"{_MANAGER}{name}ERKN6rclcpp4TimeERKNS1_8DurationE" for name in ("4read", "6update", "5write")
        ]
        now = _allocate_object()
        duration = _allocate_object()
        previous = self._read_clock(clock, now)
        deadline = time.monotonic()
        while not stop.is_set():
            deadline += period * (1 + max(time.monotonic() - deadline, 0) // period)  # an overrun skips cycles
            time.sleep(max(deadline - time.monotonic(), 0))
            current = self._read_clock(clock, now)
            self._call_symbol("_ZN6rclcpp8DurationC1ERK14rcl_duration_s", duration, byref(c_int64(current - previous)))
            previous = current
            for symbol in cycle_symbols:
                self._call_symbol(symbol, self._manager, now, duration)

    def cancel_spin(self) -> None:
        self._call_symbol("_ZN6rclcpp8Executor6cancelEv", self._executor)

    def shut_down(self) -> None:
        """Destroys every node, which removes its endpoints from the ROS graph without a lease timeout."""
        self._call_symbol(f"{_MANAGER}20shutdown_controllersEv", self._manager)
        self._call_symbol("_ZN6rclcpp9executors22SingleThreadedExecutorD1Ev", self._executor)
        self._call_symbol(f"{_MANAGER}D1Ev", self._manager)
        self._call_symbol(
            f"_ZN6rclcpp8shutdownESt10shared_ptrINS_7ContextEERK{_STRING}",
            byref(_SharedPointer()),
            byref(_create_string(b"signal")),
        )

    def _call_symbol(self, symbol: str, *arguments: Any, result_type: Any = ctypes.c_int) -> Any:
        function = getattr(self._library, symbol)
        function.restype = result_type
        return function(*arguments)

    def _construct_object(self, symbol: str, *arguments: Any) -> Array[c_char]:
        """Calls a constructor, or a function that returns an object."""
        instance = _allocate_object()
        self._call_symbol(symbol, instance, *arguments)
        return instance

    def _read_clock(self, clock: c_void_p, output_time: Array[c_char]) -> int:
        """Writes an rclcpp::Time to `output_time`, and returns it in nanoseconds."""
        self._call_symbol("_ZNK6rclcpp5Clock3nowEv", output_time, clock)
        return self._call_symbol("_ZNK6rclcpp4Time11nanosecondsEv", output_time, result_type=c_int64)

    def _init_rclcpp(self, arguments: list[bytes]) -> None:
        allocator = self._call_symbol("rcutils_get_default_allocator", result_type=_Allocator)
        self._call_symbol(
            "_ZN6rclcpp4initEiPKPKcRKNS_11InitOptionsENS_20SignalHandlerOptionsE",
            len(arguments),
            (c_char_p * len(arguments))(*arguments),
            self._construct_object("_ZN6rclcpp11InitOptionsC1E19rcutils_allocator_s", allocator),
            _NO_SIGNAL_HANDLERS,
        )

    def _create_node_options(self, arguments: list[bytes]) -> Array[c_char]:
        """The manager passes these `arguments` on to its controllers."""
        options = self._construct_object("_ZN18controller_manager19get_cm_node_optionsEv")
        strings = (_String * len(arguments))(*map(_create_string, arguments))
        end = ctypes.addressof(strings) + ctypes.sizeof(strings)
        vector = _Vector(ctypes.addressof(strings), end, end)
        self._call_symbol(f"_ZN6rclcpp11NodeOptions9argumentsERKSt6vectorI{_STRING}SaIS7_EE", options, byref(vector))
        return options


def main() -> None:
    signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    manager = ControllerManager(sys.argv)
    stop = threading.Event()
    control_loop = threading.Thread(target=manager.run_control_loop, args=[stop])
    executor = threading.Thread(target=manager.spin)
    control_loop.start()
    executor.start()
    signal.sigwait(signals)
    while executor.is_alive():  # a cancellation before the spin starts has no effect
        manager.cancel_spin()
        executor.join(0.1)
    stop.set()  # after the executor, whose service callbacks wait for the control loop
    control_loop.join()
    manager.shut_down()
