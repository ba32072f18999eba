// Start-up and output for QEMU's micro:bit, through Arm semihosting.
#include "board.hpp"

namespace {

using word = unsigned long;

void ask_debugger(word operation, word argument) {
  __asm__ volatile("mov r0, %0; mov r1, %1; bkpt 0xab"
                   :
                   : "r"(operation), "r"(argument)
                   : "r0", "r1", "memory");
}

void reset() {
  constexpr word stop = 0x18, finished = 0x20026;
  board::run();
  ask_debugger(stop, finished);
}

// board.ld puts this after the initial stack pointer.
[[gnu::used, gnu::section(".reset")]] void (*const reset_vector)() = reset;

} // namespace

void board::put(char character) {
  constexpr word write_character = 0x03;
  ask_debugger(write_character, reinterpret_cast<word>(&character));
}
