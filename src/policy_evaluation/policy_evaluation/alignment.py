"""Matches a dataset's joints and cameras to a policy's."""

from dataclasses import replace

from episode_io.corrections import select_demonstrations
from episode_io.dataset import Dataset, Stream
from policy_core.features import require_compatible
from policy_models.metadata import PolicyMetadata


def align_dataset(metadata: PolicyMetadata, dataset: Dataset) -> Dataset:
    """The dataset's demonstrations, with the policy's joint order and camera names. Raises `UnderstudyError`."""
    aliases = dict(dataset.robot.camera_aliases) if dataset.robot else {}
    aliases |= {name: f"{name}_rgb" for name in metadata.cameras if f"{name}_rgb" in dataset.cameras}
    schema = replace(dataset.get_schema(str(dataset.root)), camera_aliases=aliases)
    require_compatible(metadata.get_schema(), schema)
    dataset_cameras = {name: schema.find_camera(name) or name for name in metadata.cameras}
    dataset.require_videos(list(dataset_cameras.values()))
    joint_order = [dataset.joint_names.index(name) for name in metadata.joint_names]
    episodes = [
        replace(
            episode,
            state=episode.state[:, joint_order],
            action=episode.action[:, joint_order],
            frame_readers={
                Stream(name): episode.frame_readers[Stream(dataset_name)]
                for name, dataset_name in dataset_cameras.items()
            },
        )
        for episode in select_demonstrations(dataset).episodes
    ]
    streams = list(map(Stream, dataset_cameras))
    return replace(dataset, joint_names=metadata.joint_names, streams=streams, episodes=episodes)
