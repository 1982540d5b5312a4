"""What the rest of colorsweep uses of this package. `devices.cuda_runtime` imports it on first use."""

from .api import cuda
from .gpus import current_gpu, describe, synchronize, use_memory_manager
from .joining import launch_in_capture
from .memory import array_of, download, duplicate, empty, exported, memory_of, upload, uploaded, view
from .plans import release_scratch, run_planned, scratch
from .programs import prepare_repeats
from .startup import start_driver
from .streams import finish_our_work, hand_over
