// Defines what onnx.hpp declares.
#pragma once

#include "../report/page.hpp"
#include "../report/sections.hpp"
#include "check/check.hpp"
#include "convert.hpp"
#include "edit/edit.hpp"
#include "export.hpp"
#include "inspect.hpp"
#include "io/load.hpp"
#include "io/save.hpp"
