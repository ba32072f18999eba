// Defines what run.hpp declares.
#pragma once

#include "../tune/tune.hpp"
#include "compare.hpp"
#include "outputs.hpp"
#include "random.hpp"
#include "samples.hpp"
#include "sections.hpp"
#include "session.hpp"
