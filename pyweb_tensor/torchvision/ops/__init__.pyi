from pyweb_tensor.torchvision.ops import boxes as boxes, misc as misc
from pyweb_tensor.torchvision.ops._regions import roi_pool as roi_pool
from pyweb_tensor.torchvision.ops.boxes import (
    batched_nms as batched_nms,
    box_area as box_area,
    box_iou as box_iou,
    masks_to_boxes as masks_to_boxes,
    nms as nms,
)
from pyweb_tensor.torchvision.ops.misc import FrozenBatchNorm2d as FrozenBatchNorm2d
