# Memcheck's client requests; "--without valgrind" leaves them out.
%bcond_without valgrind
%bcond_without check

# Link-time optimisation would undo the per-file options of the libc wrappers.
%global _lto_cflags %{nil}
%global _hardened_build 1
# Plugins and the preloaded library are nothing to link against.
%global __provides_exclude_from ^%{_libdir}/(libibverbs|softhca)/

Name:           softhca
Version:        0.1.0
Release:        1%{?dist}
Summary:        Simulated InfiniBand, RoCE and iWARP adapters
License:        MIT
Group:          Development/Tools
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  cmake >= 3.20
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(jansson) >= 2.13
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(libisal)
%if %{with valgrind}
BuildRequires:  valgrind-devel
%endif
%if %{with check}
BuildRequires:  bash-completion
BuildRequires:  groff-base
BuildRequires:  libibverbs-utils
BuildRequires:  pkgconfig(cmocka)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  util-linux
%endif

Requires:       %{name}-providers%{?_isa} = %{version}-%{release}
# These are loaded on demand.
Requires:       libisal.so.2()(64bit)
Recommends:     libdw.so.1()(64bit)
Recommends:     libibverbs-utils

%description
With softhca, an unmodified libibverbs or librdmacm program runs as an ordinary
user with no adapter, kernel module, daemon or virtual machine. It explains a
program's mistakes, and can inject faults.

This package contains the softhca command and the simulator.

%package providers
Summary:        Providers of libibverbs for simulated adapters
Group:          System Environment/Libraries
Requires:       libibverbs.so.1()(64bit)

%description providers
The libibverbs providers for the mlx4, mthca and cxgb3 adapters that softhca
simulates. They take no real adapter from its driver.

%package faults
Summary:        Fault injection for RDMA tests
Group:          System Environment/Libraries

%description faults
The library by which a test that runs under softhca injects faults.

%package devel
Summary:        Development files for injecting faults in RDMA tests
Group:          Development/Libraries
Requires:       %{name}-faults%{?_isa} = %{version}-%{release}

%description devel
The header and pkg-config file of libsofthca, by which a test that runs under
softhca injects faults at a moment of its own choice.

%prep
%autosetup

%build
%set_build_flags
# Not the distribution's CMake macros, so that any rpmbuild can build this.
cmake -S . -B build -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_INSTALL_PREFIX=%{_prefix} \
    -DCMAKE_INSTALL_LIBDIR=%{_lib} \
    -DCMAKE_INSTALL_SYSCONFDIR=%{_sysconfdir} \
    -DCMAKE_INSTALL_SO_NO_EXE=0 \
    -DWITH_VALGRIND=%{with valgrind} \
    -DBUILD_TESTING=%{with check} -DTEST_GROUPS='verbs;cm;install'
cmake --build build %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build

%check
%if %{with check}
ctest --test-dir build %{?_smp_mflags} --output-on-failure --no-tests=error \
    -R '/(mlx4|mthca|cxgb3)/kick|^install/' -E '^cm/(stacks|tools)' -LE long
%endif

%post faults -p /sbin/ldconfig
%postun faults -p /sbin/ldconfig

%files
%license LICENSE
%doc %{_datadir}/doc/softhca/
%{_bindir}/softhca
%{_libdir}/softhca/
%{_datadir}/bash-completion/
%{_mandir}/man1/softhca.1*

%files providers
%license LICENSE
%config(noreplace) %{_sysconfdir}/libibverbs.d/softhca_*.driver
%{_libdir}/libibverbs/libsofthca_*.so
%{_mandir}/man7/softhca-providers.7*

%files faults
%license LICENSE
%{_libdir}/libsofthca.so.0*

%files devel
%{_includedir}/softhca.h
%{_libdir}/libsofthca.so
%{_libdir}/pkgconfig/softhca.pc
%{_mandir}/man3/libsofthca.3*

%changelog
* Fri Dec 25 2026 The softhca contributors <contributors@softhca.invalid> - 0.1.0-1
- Initial release.
