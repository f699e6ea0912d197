# What `./run unit` runs: one pytest process per package, the slowest first. Arguments go to pytest.
set -eo pipefail
run_package_tests() {
    local output status=0
    output=$(OMP_NUM_THREADS=1 python -m pytest -q -p no:cacheprovider --ignore="src/$1/test/ros" "src/$1/test" "${@:2}" 2>&1) ||
        status=$?
    printf '== %s\n%s\n' "$1" "$output"
    ((status == 0 || status == 5)) # 5: the arguments select no test of this package
}
export -f run_package_tests
python --version
printf '%s\n' policy_training robot_sim bag_to_episodes policy_models policy_evaluation trajectory_smoother episode_io policy_core |
    xargs --max-procs="$(nproc)" -I PACKAGE bash -c 'run_package_tests "$@"' bash PACKAGE "$@"
