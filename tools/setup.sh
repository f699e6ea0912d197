# Sourced by ./run. `set_up` installs what is missing and enters the environment.
# Everything but the system libraries goes into .env/, build/ and install/.
ENV=$ROOT/.env
VENV=$ENV/venv
UNIT_VENV=$ENV/unit-venv
UV=$ENV/uv/bin/uv
UV_VERSION=0.14.1
LEROBOT_VERSION=0.7.1
LEROBOT_EXTRAS=dataset,diffusion,pi,smolvla
GYM_PUSHT_VERSION=0.1.8
METAWORLD_VERSION=3.1.2

log_info() { echo "[set-up] $*"; }
exit_with_error() { log_info "$*"; exit 1; }

# run_once NAME FINGERPRINT COMMAND...: runs COMMAND unless it has succeeded with this fingerprint.
run_once() {
    local stamp=$ENV/$1.stamp fingerprint
    fingerprint=$(sha256sum <<<"$ROOT $ROS_SETUP $2")
    [[ -f $stamp && $(<"$stamp") == "$fingerprint" ]] && return
    rm -f "$stamp"
    "${@:3}"
    echo "$fingerprint" >"$stamp"
}

find_installed_ros() {
    local prefix
    for prefix in ${AMENT_PREFIX_PATH//:/ } /opt/ros/jazzy; do
        if [[ -f $prefix/setup.bash && -d $prefix/lib/python3.12/site-packages/rclpy ]]; then
            echo "$prefix/setup.bash"
            return
        fi
    done
}

apt_install() {
    local as_root=()
    [[ $EUID -eq 0 ]] || as_root=(sudo)
    command -v apt-get >/dev/null || exit_with_error "Install your system's equivalent of: $*"
    log_info "Installing $* with apt"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

# find_python VERSION: prints the interpreter's real path, since an inactive pyenv shim has the name and then fails.
find_python() {
    local candidate
    for candidate in "/usr/bin/python$1" "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1"*/bin/python; do
        "$candidate" -c 'import sys; print(sys.executable)' 2>/dev/null && return
    done
    echo "$1" # uv downloads one
}

# The user's default Python. Inside the clone, pyenv would select .python-version, which may not be installed.
run_default_python() { (cd / && python3 "$@"); }

install_uv() {
    run_default_python -m pip --version &>/dev/null || apt_install python3-pip
    run_default_python -m pip install -q --upgrade --target "$ENV/uv" "uv==$UV_VERSION"
}

install_python() {
    log_info "Installing the Python 3.12 environment (about 6 GB, most of it PyTorch)"
    # An installed ROS 2 needs the system's Python packages; the portable one needs none.
    "$UV" venv -q --clear --no-project --python "$(find_python 3.12)" ${ROS_SETUP:+--system-site-packages} "$VENV"
    "$UV" pip sync -q --compile-bytecode --python "$VENV/bin/python" "$ROOT/requirements.lock"
    rm -f "$ENV/portable.stamp"
}

create_unit_environment() {
    log_info "Installing the Python $1 environment, without ROS"
    "$UV" venv -q --clear --no-project --python "$(find_python "$1")" "$UNIT_VENV"
    "$UV" pip install -q --compile-bytecode --python "$UNIT_VENV/bin/python" --constraints "$ROOT/requirements.lock" \
        --requirements "$ROOT/pyproject.toml" --group "$ROOT/pyproject.toml:test"
    install_environments "$UNIT_VENV"
}

# Installs the ROS-free distribution, as a wheel, on the Python of .python-version, and enters that environment.
set_up_unit_tests() {
    set_up_common
    local version source_copy
    version=$(<"$ROOT/.python-version")
    run_once unit "$version $(cat "$ROOT"/{requirements.lock,pyproject.toml})" create_unit_environment "$version"
    source_copy=$(mktemp -d) # setuptools would write into colcon's build/, and would package deleted modules from it
    cp -rL "$ROOT"/{pyproject.toml,LICENSE,src} "$source_copy"
    "$UV" pip install -q --no-deps --reinstall --no-cache --python "$UNIT_VENV/bin/python" "$source_copy"
    rm -rf "$source_copy"
    unset PYTHONPATH
    export VIRTUAL_ENV=$UNIT_VENV PATH=$UNIT_VENV/bin:$PATH
    exec 9>&-
}

install_portable_ros() {
    local launch_venv=$ENV/launch-venv venv
    run_default_python "$ROOT/tools/portable_ros/unpack.py" "$ENV"
    # An installed `ros2 launch` runs on the system's Python, with only the packages that ROS 2 depends on.
    "$UV" venv -q --clear --no-project --python "$VENV/bin/python" "$launch_venv"
    "$UV" pip install -q --compile-bytecode --python "$launch_venv/bin/python" --constraints "$ROOT/requirements.lock" \
        argcomplete lark numpy packaging psutil pyyaml setuptools
    for venv in "$VENV" "$launch_venv"; do
        "$UV" pip install -q --no-deps --python "$venv/bin/python" -e "$ROOT/tools/portable_ros"
    done
    mkdir -p "$ENV/jazzy/lib/controller_manager"
    ln -s "$VENV/bin/ros2_control_node" "$ENV/jazzy/lib/controller_manager/"
}

# The reference for decoded pixels. It is large, so only the tests install it.
install_cv_bridge() {
    [[ -n $ROS_SETUP ]] && compgen -G "${ROS_SETUP%/*}/lib/python3*/site-packages/cv_bridge" >/dev/null && return
    [[ -d /usr/lib/python3/dist-packages/cv_bridge ]] || apt_install --no-install-recommends python3-cv-bridge python3-opencv python3-sensor-msgs
}

# It runs its checkpoints, and is the peer of tests and benchmarks. Its pins differ, so it has a separate environment.
install_lerobot() {
    log_info "Installing LeRobot $LEROBOT_VERSION in a separate environment (about 6 GB)"
    "$UV" venv -q --clear --no-project --python "$VENV/bin/python" "$ENV/lerobot"
    "$UV" pip install -q --compile-bytecode --python "$ENV/lerobot/bin/python" \
        "lerobot[$LEROBOT_EXTRAS]==$LEROBOT_VERSION" rosbags
}

# install_environments VENV: the public benchmarks.
install_environments() {
    log_info "Installing gym-pusht $GYM_PUSHT_VERSION and Meta-World $METAWORLD_VERSION"
    "$UV" pip install -q --python "$1/bin/python" --constraints "$ROOT/requirements.lock" \
        --requirements "$ROOT/pyproject.toml" --extra environments
    "$UV" pip install -q --no-deps --python "$1/bin/python" "gym-pusht==$GYM_PUSHT_VERSION" "metaworld==$METAWORLD_VERSION"
}

install_baselines() {
    "$UV" pip install -q --python "$VENV/bin/python" --constraints "$ROOT/requirements.lock" \
        --requirements "$ROOT/pyproject.toml" --extra baselines
}

enter_ros() {
    if [[ -n $ROS_SETUP ]]; then
        source "$ROS_SETUP"
    else
        export AMENT_PREFIX_PATH=$ENV/jazzy PYTHONPATH=$ENV/jazzy/rclpy
        export LD_LIBRARY_PATH=$ENV/jazzy/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        export ROS_DISTRO=jazzy ROS_VERSION=2 ROS_PYTHON_VERSION=3
    fi
    export VIRTUAL_ENV=$VENV PATH=$VENV/bin:$PATH
}

build_workspace() {
    log_info "Building the workspace"
    rm -rf "$ROOT/build" "$ROOT/install"
    (cd "$ROOT" && python -m colcon build --base-paths src --symlink-install) >"$ENV/build.log" 2>&1 ||
        { cat "$ENV/build.log"; exit_with_error "colcon build failed"; }
}

# Takes the lock, on file descriptor 9, and installs what both environments need.
set_up_common() {
    export UNDERSTUDY_LEROBOT_PYTHON=${UNDERSTUDY_LEROBOT_PYTHON:-$ENV/lerobot/bin/python}
    mkdir -p "$ENV"
    exec 9>"$ENV/lock" && flock 9
    [[ $(/sbin/ldconfig -p) == *libOSMesa.so* ]] || apt_install libosmesa6
    run_once uv "$UV_VERSION" install_uv
}

set_up() {
    set_up_common
    ROS_SETUP=$(find_installed_ros)
    local python
    python=$(<"$ROOT/requirements.lock")
    run_once python "$python" install_python
    [[ -n $ROS_SETUP ]] || run_once portable "$(cat "$ROOT"/tools/portable_ros/{unpack.py,pyproject.toml})" install_portable_ros
    enter_ros
    [[ -f $ROOT/install/local_setup.sh && -d $ROOT/build ]] || rm -f "$ENV/build.stamp"
    run_once build "$python $(cat "$ROOT"/src/*/{package.xml,setup.*}; cd "$ROOT"; ls launch/*.py config/{,urdf/}*.*)" build_workspace
    source "$ROOT/install/local_setup.sh"
    exec 9>&-
}
