// The little that a program needs from the board.
#pragma once

namespace board {

/// The program, called at reset. No variable with static storage may change or need constructing.
void run();

/// Prints a character on the debugger's console.
void put(char character);

} // namespace board
