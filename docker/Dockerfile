# Build from the repository's root: docker build -f docker/Dockerfile -t understudy .
FROM ros:jazzy

WORKDIR /opt/understudy
COPY . .

# ROS's repository keeps only its newest packages, so none can be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && rosdep update --rosdistro jazzy \
    && rosdep install --from-paths src --ignore-src --rosdistro jazzy -y \
    && apt-get install -y --no-install-recommends libosmesa6 python3-pip \
    && rm -rf /var/lib/apt/lists/* \
    && UV_NO_CACHE=1 ./run true

WORKDIR /work
ENTRYPOINT ["/opt/understudy/run"]
CMD ["shell"]
