"""The number library as a Conan 2 package: `conan create .`"""

import re
from pathlib import Path
from typing import ClassVar

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy


class Fewbits(ConanFile):  # type: ignore[misc]
    """Headers alone, under the names that the CMake package and pkg-config have."""

    name = "fewbits"
    description = "Low-precision floats with SIMD bulk converters"
    license = "MIT"
    package_type = "header-library"
    settings = "compiler"
    options: ClassVar = {"xsimd": [False, True]}
    default_options: ClassVar = {"xsimd": False}
    exports_sources = "include/*", "LICENSE"
    no_copy_source = True
    test_package_folder = "tests/conan"

    def set_version(self) -> None:
        """Reads it from the header."""
        header = Path(self.recipe_folder, "include/fewbits/version.hpp").read_text(encoding="utf-8")
        (self.version,) = re.findall('FEWBITS_VERSION "(.+)"', header)

    def requirements(self) -> None:
        """xsimd gives the portable kernels."""
        if self.options.xsimd:  # type: ignore[attr-defined]
            self.requires("xsimd/[>=14]")

    def validate(self) -> None:
        """Refuses a profile that asks for less than C++17."""
        if self.settings.get_safe("compiler.cppstd"):  # type: ignore[attr-defined]
            check_min_cppstd(self, 17)

    def package_id(self) -> None:
        """One package serves every configuration."""
        self.info.clear()

    def package(self) -> None:
        """Copies the headers and the licence."""
        copy(self, "include/*", self.source_folder, self.package_folder)
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))

    def package_info(self) -> None:
        """There is nothing to link."""
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
        if self.options.xsimd:  # type: ignore[attr-defined]
            self.cpp_info.defines = ["FEWBITS_USE_XSIMD"]
