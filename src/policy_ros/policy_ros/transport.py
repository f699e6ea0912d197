"""Configures Fast DDS to deliver full-size best-effort frames, with no change to the camera's driver.

Between processes on one host, Fast DDS sends through a 512 kB segment of the sender's shared memory. A 640x480
frame overruns it, and without retries that frame is lost. A receiver that offers only UDP, with a socket buffer
large enough for several frames, loses none.

A process that joins the shared memory can also block every publisher there for a third of a second.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MIN_BUFFER_SIZE = 4 * 2**20
_RMEM_MAX_PATH = Path("/proc/sys/net/core/rmem_max")
_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_USER_CONFIG_VARIABLES = (
    _PROFILE_VARIABLE,
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "ROS_DISCOVERY_SERVER",
    "ROS_STATIC_PEERS",
)
_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com"><profiles>
  <transport_descriptors><transport_descriptor>
    <transport_id>frames</transport_id><type>UDPv4</type>
    <receiveBufferSize>{buffer_size}</receiveBufferSize>{interfaces}
  </transport_descriptor></transport_descriptors>
  <participant profile_name="frames" is_default_profile="true"><rtps>
    <userTransports><transport_id>frames</transport_id></userTransports>
    <useBuiltinTransports>false</useBuiltinTransports>{discovery}
  </rtps></participant>
</profiles></dds>
"""
# ROS's LOCALHOST range would add shared memory back, so the profile has the equivalent settings without it.
_LOOPBACK_ELEMENTS = {
    "interfaces": "<maxInitialPeersRange>32</maxInitialPeersRange>"
    "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>",
    "discovery": "<builtin><metatrafficUnicastLocatorList><locator/></metatrafficUnicastLocatorList>"
    "<initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList></builtin>",
}


def check_udp_support(receives_frames: bool = True) -> str:
    """Why the transport cannot be configured; empty if it can."""
    if "fastrtps" not in os.environ.get("RMW_IMPLEMENTATION", "fastrtps"):
        return "the middleware is not Fast DDS"
    if variables := [name for name in _USER_CONFIG_VARIABLES if os.environ.get(name)]:
        return f"{variables[0]} is set"
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1" or _get_discovery_range() not in ("SUBNET", "LOCALHOST"):
        return "ROS_AUTOMATIC_DISCOVERY_RANGE is neither SUBNET nor LOCALHOST, or is overridden"
    if not _RMEM_MAX_PATH.exists() or (receives_frames and int(_RMEM_MAX_PATH.read_text()) < MIN_BUFFER_SIZE):
        return f"socket buffers are too small; run: sudo sysctl -w net.core.rmem_max={MIN_BUFFER_SIZE}"
    return ""


def _get_discovery_range() -> str:
    return os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET"


@contextmanager
def create_udp_environment(receives_frames: bool = True) -> Iterator[dict[str, str]]:
    """Yield the environment variables for a process. They are valid until the block ends."""
    if check_udp_support(receives_frames):
        yield {}
        return
    elements = dict.fromkeys(_LOOPBACK_ELEMENTS, "")
    environment = {}
    if _get_discovery_range() == "LOCALHOST":
        elements = _LOOPBACK_ELEMENTS
        environment = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT"}
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as profile:
        buffer_size = min(int(_RMEM_MAX_PATH.read_text()), 8 * MIN_BUFFER_SIZE)
        print(_PROFILE.format(buffer_size=buffer_size, **elements), file=profile, flush=True)
        yield environment | {_PROFILE_VARIABLE: profile.name}


@contextmanager
def configure_udp_transport(receives_frames: bool = True) -> Iterator[str]:
    """Configure this process; call `rclpy.init` within the block. Yields the result of `check_udp_support`."""
    transport_error = check_udp_support(receives_frames)
    with create_udp_environment(receives_frames) as environment:
        os.environ.update(environment)
        yield transport_error
