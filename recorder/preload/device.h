// Telling the NPU's descriptors from those of other drivers that use the same request numbers.
#pragma once

// Makes /dev and /sys be looked up under this folder.
void device_set_sysroot(const char *folder);

int device_is_npu(int fd);
