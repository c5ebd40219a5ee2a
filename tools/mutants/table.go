package main

var (
	native, oldNative     = host{"native", false}, host{"native", true}
	landlock, oldLandlock = host{"landlock", false}, host{"landlock", true}

	oldKernel = edit{"linux/engine.go", "host.Means = means", "host.Means, host.Landlock = means, 2"}
)

const (
	conformance = "internal/conformance "

	broker         = "linux/internal/broker/"
	filecall       = "linux/internal/filecall/"
	notify         = "linux/internal/notify/"
	filters        = "linux/internal/filter/"
	filterTable    = filters + "gen/table.go"
	filterCompiler = "linux/seccomp/compile.go"
	helper         = "linux/internal/helper/"
	layout         = "linux/internal/layout/layout.go"
	proxy          = "internal/proxy/"
	recipe         = "linux/internal/recipe/"
	supervisor     = "linux/internal/supervisor/"
)

// The guards that several rows remove.
var (
	readOnlyMounts = edit{helper + "tree.go", "|= mountReadOnly", "|= 0"}
	landlockWrites = edit{helper + "command.go", "if c.rulesets[i] < 0 {", "if true {"}
	sharedLayer    = edit{recipe + "landlock.go", "l.Shared = merge(l.Shared, r.entries)", ""}
	brokersSetID   = edit{broker + "decide.go", "&& setsID(c)", "&& false"}
	brokersVerdict = edit{broker + "decide.go", "allowed, writer := b.judge(r)", "allowed, writer := b.judge(r); allowed = true"}
	capabilities   = edit{helper + "confine.go", "sys.SetCapabilities(caps, caps)", "nil"}
	protectedMount = edit{layout, "Writable: rule.Access == profile.AccessWrite}", "Writable: rule.Access == profile.AccessWrite || rule.Origin == profile.OriginProtected}"}
	pins           = edit{"profile/resolve.go", "if r.rules.replaceable(dir) {", "if false {"}
)

// without returns the edit that empties a filter wherever it is used.
func without(name string) []edit {
	const read = "program, _ := programs.ReadFile("
	return []edit{{filters + "filter.go", read, "if name == " + name + " { return `` }; " + read}}
}

// one returns a single edit.
func one(file, from, to string) []edit { return []edit{{file, from, to}} }

// Without its guard, a test's probes succeed. So name only a test that even then
// touches nothing but its own files, sockets and processes.
//
// A guard that the engines share has one row. A row with several edits says
// which layers it removes.
var table = []row{
	{"start: a guarantee that the host lacks", landlock, "linux TestChoiceOfEngine/no_broker", one(recipe+"recipe.go", "if r.lacks != nil {", "if false {")},
	{"start: a step that fails", native, "linux TestFaultAtEachStep/mount_setattr/warm=false", one(helper+"tree.go", "return tree, restrictTree(tree, attributes)", "_ = restrictTree(tree, attributes); return tree, nil")},
	{"start: no variable gives the helper a library", native, "linux TestHelperLoadsNoLibraryOfACommands", one("linux/helper.go", "libraryPath(a.plan.profile)", `os.Getenv("LD_LIBRARY_PATH")`)},

	{"writes: mounts and Landlock", native, conformance + "TestDirGrantsNothing", []edit{readOnlyMounts, landlockWrites, sharedLayer}},
	{"writes: named pipes", native, conformance + "TestNamedPipeOutsideIsShut", []edit{landlockWrites}},
	{"writes: Landlock", landlock, conformance + "TestDirGrantsNothing", []edit{landlockWrites, sharedLayer}},
	{"writes: truncation below ABI 3", oldLandlock, conformance + "TestWritesStayInTheWorkspace", without("Truncation")},
	{"metadata: mounts", native, conformance + "TestWritesStayInTheWorkspace", []edit{readOnlyMounts}},
	{"metadata: the filter", landlock, conformance + "TestWritesStayInTheWorkspace", without("Metadata")},
	{"metadata: file flags", landlock, "linux TestFileFlagsOutsideStay/landlock", without("NoFileFlags")},
	{"carve-outs: mounts", native, "linux TestCarveOutsWithNoNameMissing/native", []edit{protectedMount}},
	{"carve-outs: missing names", native, conformance + "TestAbsentProtectedNames", []edit{{recipe + "isolated.go", "r.Layout.Writable, missing,", "r.Layout.Writable, nil,"}, {recipe + "landlock.go", "hidesMode := r.Host.Root", "hidesMode := false"}}},
	{"carve-outs: placeholders", native, "linux TestPlaceholdersAreCounted", []edit{protectedMount}},
	{"carve-outs: the broker", landlock, conformance + "TestWritesStayInTheWorkspace", []edit{brokersVerdict}},
	{"reads: masks", native, conformance + "TestDeniedPathsFailLoudly", one(layout, "modeMask     = 0", "modeMask = 0o555")},
	{"reads: grants on all else", landlock, conformance + "TestDeniedPathsFailLoudly", one("linux/internal/sieve/sieve.go", "if ways[name] == nil {", "if true {")},
	{"network: a namespace", native, conformance + "TestNetworkIsOffUnlessAllowed", one(recipe+"isolated.go", "= !p.Network()", "= false")},
	{"network: the filter", landlock, conformance + "TestNetworkIsOffUnlessAllowed", without("NoIP")},
	{"network: only TCP", landlock, "linux TestGoCannotListenOnTheHostsLoopback", without("OnlyTCP")},
	{"network: only what is listed", landlock, "linux TestErrorExplainsACommandWithNoOutput/landlock", one(supervisor+"broker_network.go", "!slices.Contains(b.Reachable, to):", "false && !slices.Contains(b.Reachable, to):")},
	{"host-sockets: ABI 9", native, conformance + "TestHostSocketsAreShut", one(recipe+"landlock.go", "Handled |= resolveUnix", "Handled |= refer")},
	{"host-sockets: the broker", oldNative, conformance + "TestHostSocketsAreShut", one(recipe+"recipe.go", "r.Remit.Sockets, r.Broker.OwnNetwork, r.Needs = true,", "if true { return }; r.Remit.Sockets, r.Broker.OwnNetwork, r.Needs = true,")},
	{"host-sockets: the filter", oldLandlock, conformance + "TestHostSocketsAreShut", without("NoUnixSockets")},
	{"host-sockets: abstract ones", landlock, "linux TestAbstractSocketsOfTheHostAreShut/landlock", one(recipe+"landlock.go", "Scoped = allScopes", "Scoped = 2")},
	{"processes: a pid namespace and its /proc", native, "linux TestOtherProcessesAreHidden", []edit{{helper + "pid1.go", "Unshare(syscall.CLONE_NEWPID)", "Unshare(0)"}, {helper + "pid1.go", "syscall.SYS_MOUNT", "syscall.SYS_GETPID"}}},
	{"processes: ABI 6", landlock, conformance + "TestOtherProcessesAreOutOfReach", one(recipe+"landlock.go", "Scoped = allScopes", "Scoped = 1")},
	{"processes: the group, below ABI 6", oldNative, conformance + "TestOtherProcessesAreOutOfReach", without("NoGroupSignal")},
	{"processes: the supervisor", oldLandlock, "linux TestCallerCannotBeSignalled/landlock", one(supervisor+"processes.go", "t > 0 && c.Mark.Has(int(t))", "t > 0")},
	{"processes: environments, by Landlock and capabilities", landlock, conformance + "TestOtherEnvironmentsAreHidden", []edit{capabilities, {helper + "confine.go", "boundCapabilities(&s.Setup)", "error(nil)"}, landlockWrites, {helper + "confine.go", "if ruleset >= 0 {", "if false {"}}},
	{"processes: System V IPC, a namespace", native, "linux TestSystemVMemoryIsShut/native", one("linux/helper.go", " | syscall.CLONE_NEWIPC", "")},
	{"processes: System V IPC, the filter", landlock, "linux TestSystemVMemoryIsShut/landlock", without("NoSharedIPC")},

	{"system: read-only /proc, by both mounts and Landlock", native, "linux TestProcIsReadOnly/native", []edit{readOnlyMounts, landlockWrites, {helper + "pid1.go", "syscall.MS_RDONLY | ", ""}}},
	{"system: read-only /proc", landlock, "linux TestProcIsReadOnly/landlock", []edit{landlockWrites}},
	{"system: its own /dev/shm", native, "linux TestSharedMemoryIsPrivate", one(layout, "case rule.Private || hidden", `case rule.Private && rule.Path != "/dev/shm" || hidden`)},
	{"system: its own /dev/shm", landlock, "linux TestSharedMemoryIsPrivate", one("linux/internal/sieve/sieve.go", "|| rule.Private", "")},
	{"system: its own terminals", native, "linux TestHostsTerminalsAreShut/native", one(layout, "wire.FromDevpts", "wire.FromHost")},
	{"system: no other terminal or device", landlock, "linux TestHostsTerminalsAreShut/landlock", one("linux/internal/sieve/sieve.go", "|| rule.Private", "")},
	{"system: no other device", native, "linux TestGrantedDevice", one(helper+"tree.go", "|= mountNoDev", "|= 0")},
	// Without no_new_privs, only a thread that keeps its capabilities can load a filter.
	{"system: setuid, by no_new_privs and nosuid", native, "linux TestSetuidGainsNothing/native", []edit{capabilities, {helper + "confine.go", "prctl(prSetNoNewPrivs, 1, 0)", "error(nil)"}, {helper + "tree.go", "uint64(mountNoSuid)", "uint64(0)"}}},
	{"system: setuid, by no_new_privs", landlock, "linux TestSetuidGainsNothing/landlock", []edit{capabilities, {helper + "confine.go", "prctl(prSetNoNewPrivs, 1, 0)", "error(nil)"}}},

	{"filter: mounts", native, "linux/internal/filter TestForbiddenCalls", one(filterTable, `all("mount", `, "all(")},
	{"filter: BPF", native, "linux/internal/filter TestForbiddenCalls", one(filterTable, `all("bpf", `, "all(")},
	{"filter: perf events", native, "linux/internal/filter TestForbiddenCalls", one(filterTable, `"perf_event_open", `, "")},
	{"filter: user namespaces", native, "linux TestFilterIsInForce", one(filterTable, `refuse("clone", has(0, unix.CLONE_NEWUSER)),`, "")},
	{"filter: io_uring", native, "linux TestFilterIsInForce", one(filterTable, `"io_uring_setup", `, "")},
	{"filter: key rings", native, "linux TestFilterIsInForce", one(filterTable, `, "keyctl"`, "")},
	{"filter: socket families", native, "linux TestFilterIsInForce", one(filterTable, "unix.AF_INET6, unix.AF_NETLINK)", "unix.AF_INET6, unix.AF_NETLINK, unix.AF_VSOCK)")},
	{"filter: terminal input", landlock, conformance + "TestTerminalTakesNoInjectedInput", one(filterTable, `refuse("ioctl", is(1, unix.TIOCSTI)),`, "")},
	{"filter: newer calls", native, "linux TestFilterIsInForce", one(filters+"filter.go", "add(ret, 0, enosys)", "add(ret, 0, allow)")},
	{"filter: other architectures", native, "linux/internal/filter TestForeignEntryPointKills", one(filterCompiler, "ActKillProcess", "ActAllow")},
	{"filter: the caller's own", native, "linux TestCallersOwnFilter", one(helper+"confine.go", "range s.CommandFilters", "range s.CommandFilters[:0]")},

	{"root: three capabilities", native, "linux TestPrivileges", []edit{capabilities}},
	{"root: three capabilities", landlock, "linux TestPrivileges", one(recipe+"bare.go", "h.Caps & (CapChown | CapFowner | CapDACOverride)", "h.Caps")},
	{"root: masks hold", native, conformance + "TestDeniedPathsFailLoudly", one("linux/ids.go", ".count--", ".count += 0")},
	{"root: no setuid mode", native, "linux TestRootLeavesNoSetuidFile", without("NoSetID")},

	{"hardening: the loader's variables", native, conformance + "TestLoaderVariables", one("middleware/harden.go", "req.Env = hardening", "_ = hardening")},
	{"hardening: core dumps", native, conformance + "TestNoCoreDumps", one(helper+"command.go", "&& c.NoCoreDumps", "&& false")},
	{"hardening: secrets", native, "profile TestAgentCommands", one("hardening/env.go", "drop(env, keep, isSecret)", "env")},

	{"broker: follows no link", landlock, "linux TestRacesGainNothing/landlock", one(broker+"open.go", ", Resolve: sys.ResolveNoSymlinks}", "}")},
	{"broker: the command's credentials", native, "linux TestBrokerActsAsTheCommandsUser/native", one(broker+"threads.go", "if !c.setup.Broker.Root {", "if true {")},
	{"broker: the command's umask", native, "linux TestBrokerActsAsTheCommandsUser/native", one(broker+"umask.go", "if umask != u.current {", "if false {")},
	{"broker: no socket at a guarded name", native, "linux TestWhatTheBrokerCannotPlaceIsRefused/native", one(broker+"decide.go", "&& !v.removable {", "&& false {")},
	{"broker: lends no right to look into a process", landlock, "linux TestWhatTheBrokerCannotPlaceIsRefused/landlock", one(filecall+"walk.go", "if !w.isTasksOwn(link) &&", "if false &&")},
	{"broker: opens nothing in a second /proc", landlock, "linux TestBrokerOpensNothingInProc/landlock", one(broker+"open.go", "case isInProc(r.at.File):", "case false:")},
	{"broker: a name that the host makes later", native, "linux TestGuardedNameThatTheHostMakesLater/native", one(broker+"decide.go", "case !allowed && c.ChangesMetadata()", "case false")},
	{"broker: no setuid mode by openat2", native, "linux TestRootLeavesNoSetuidFileByOpenat2/names_present/native", []edit{brokersSetID}},
	{"broker: nor by racing its mode", native, "linux TestRootLeavesNoSetuidFileByOpenat2/names_present/native", one(recipe+"landlock.go", "g.Access &^= makeRegular", "")},
	{"broker: no new Landlock ruleset", native, "linux TestBrokerRulesOutNewRulesets/native", without("NoUnbrokered")},

	// These put back a way in which allowed work on files has gone wrong.
	{"files: a directory is not opened again by its path", native, "linux TestCallStaysInItsDirectory/native", one(filecall+"find.go", "t.Path = join(t.Path, t.Name)",
		"sys.Close(t.Dir); t.Dir, err = sys.Open(f.Root, relative(t.Path), sys.OpenHow{Flags: sys.OPath}); t.Path = join(t.Path, t.Name)")},
	{"files: nor a removed working directory", native, "linux TestRemovedWorkingDirectory/native", one(filecall+"find.go", "defer sys.Close(start)",
		"dir, _ := f.PathOf(start); sys.Close(start); start, _ = sys.Open(f.Root, relative(dir), sys.OpenHow{Flags: sys.OPath}); defer sys.Close(start)")},
	{"files: nothing is remembered about a path", native, "linux TestHostTurnsADirectoryIntoALink/native", []edit{
		{filecall + "walk.go", "if err == syscall.ELOOP {", "if linkFree[name] = linkFree[name] || err == nil; err == syscall.ELOOP && !linkFree[name] {"},
		{filecall + "walk.go", "type walk struct", "var linkFree = map[string]bool{}; type walk struct"},
	}},
	{"files: the broker's copy is closed first", native, "linux TestClosedFileIsClosed/native", one(notify+"listener.go", "addFD{id: id, source:", "addFD{id: id, flags: 2, source:")},
	{"files: no wait for a lease", native, "linux TestWaitForALeaseHoldsUpNothingElse/native", one(broker+"open.go", "attempt.how.Flags |= syscall.O_NONBLOCK", "")},
	{"files: no wait for a pipe that has just appeared", native, "linux TestRacedPipeHoldsUpNothingElse/native", []edit{
		{broker + "open.go", "how.Flags |= syscall.O_EXCL", ""}, {broker + "open.go", "if !r.name.Creates ||", "if true ||"},
	}},
	{"files: no wait for a command to start", native, "linux TestSlowStartHoldsUpNoWrite/native", one(helper+"spawn.go", "fork(0, commandStack", "fork(syscall.CLONE_VFORK, commandStack")},
	{"files: the wait for a pipe is the kernel's", native, "linux TestWaitingWriterIsSeenByAReader/native", one(broker+"open.go", "if mayWait && (err ==", "if mayWait && err == syscall.ENXIO && isPipe { b.queue.Push(r.Call); return nil }; if mayWait && (err ==")},
	{"files: a signal ends that wait", native, "linux TestSignalInterruptsTheWaitForAPipe/native", one(broker+"wait.go", `status.Last("SigBlk", 16)
	own`, "^uint64(0); own")},
	{"files: openat2", native, "linux TestOpenat2IsAsTheKernel/native", one(recipe+"broker.go", "filter.NoUnbrokered)", "filter.NoUnbrokered, filter.NoOpenat2)")},
	{"files: its resolve flags", native, "linux TestOpenat2IsAsTheKernel/native", one(broker+"decide.go", "= c.Resolve, ", "= 0, ")},
	{"files: O_CREAT while the file is removed", native, "linux TestCreateWhileTheFileComesAndGoes/native", one(broker+"decide.go", "&& r.at.Dir >= 0 &&", "&& r.at.File < 0 &&")},
	{"files: a umask that another thread sets", native, "linux TestUmaskOfAnotherThreadAppliesAtOnce/native", one(broker+"umask.go", "clear(b.umasks.known)", "")},
	{"files: the short time slice", native, "linux TestOnlyTheServingThreadHasTheShortSlice/native", one(broker+"files.go", "sys.SetTimeSlice(notify.ShortSlice)", "")},
	{"files: the restart flag", native, "linux TestRestartFlagIsUsedWhereTheKernelHasIt", one("linux/host.go", "flags |= restartBeforeReceive", "")},
	{"files: no call twice before Linux 5.19", native, "linux TestNoCallIsRepeatedOnOlderKernels", one(recipe+"broker.go", "case !r.Host.KillableWait:", "case false:")},
	{"files: nor a connect", native, "linux TestNoCallIsRepeatedOnOlderKernels", one(supervisor+"broker_sockets.go", "return this == last", "return false && this == last")},
	{"files: commands take turns", native, "linux TestBusyCommandDoesNotStarveItsNeighbour/native", one(notify+"queue.go", "known || q.ownerOf == nil", "known || true")},
	{"files: lent memory is not a parent's", landlock, "linux TestBrokerThatMayNotReadMemory", one(broker+"memory.go", "if mayShareMemory(task) {", "if false {")},

	{"protected: the names", native, conformance + "TestAbsentProtectedNames", one("profile/protect.go", `, ".codex"}`, "}")},
	{"protected: a pointer's repository", landlock, conformance + "TestGitInEveryShape/pointer", one("profile/protect.go", "r.protectGitDir(path)", "")},
	{"protected: what is above stays in place", native, "linux TestCarveOutsWithNoNameMissing/native", one(layout, "p.pin(pins)", "")},
	{"protected: what is above stays in place", landlock, conformance + "TestCarveOutsStayInPlace", []edit{pins}},
	{"protected: a writable directory stays in place", landlock, conformance + "TestWritableRootStaysInPlace", []edit{brokersVerdict}},
	{"links: a planted one grants nothing", native, conformance + "TestGrantThroughLink", one("profile/resolve.go", "if r.rules.replaceable(link.Path) {", "if false {")},
	{"links: a protected one stays", native, "linux TestCarveOutsWithNoNameMissing/native", one("profile/resolve.go", "r.pinUp(link.Path, rt.rule.Path)", "_ = link")},
	{"links: other bind mounts", native, "linux TestSecondMountOfADeniedTree", one("profile/alias.go", "r.cover(mounts)", "_ = mounts")},

	{"stale: a guard that the host undoes", native, "linux TestWarmSandboxNoticesTheHost", one(helper+"watch.go", "err == nil && got != want", "err == nil && got != want && false")},
	{"stale: a profile edited after its plan", native, "launch TestNothingRunsWithoutAMatchingPlan", one("launch/launch.go", " || r.Profile != r.planned.Profile()", "")},

	{"proxy: only listed hosts", native, "internal/proxy TestWhatIsDialed", one(proxy+"route.go", "t.String()); denied &&", "t.String()); false && denied &&")},
	{"proxy: a name that leads to a private address", native, "internal/proxy TestWhatIsDialed", one(proxy+"route.go", "unlisted && (at.IsPublic() ||", "unlisted && (true ||")},
	{"proxy: a name that leads to a denied address", native, "internal/proxy TestWhatIsDialed", one(proxy+"route.go", "!denied || unlisted &&", "!denied || (unlisted || true) &&")},
	{"proxy: the secret", native, "internal/proxy TestSecret", one(proxy+"commands.go", "admitted: c.private", "admitted: true")},

	{"git: hooks", native, "internal/toolchains TestGitGuards", one("profile/git.go", `"config", "hooks", `, `"config", `)},
	{"git: included configuration", native, "internal/toolchains TestGitGuards", one("profile/git.go", "configs = append(configs, join(filepath.Dir(configs[i]), included))", "_ = included")},
	{"git: a forged pointer", native, "profile TestForgedGitFilesGrantNothing", one("profile/git.go", "at.links == nil && at.path == want", "at.links == nil")},
	{"profile files: read-only to the command", native, "profilefile TestFilesStayAsTheyAre", one("profile/file.go", "r.rules.bar(rt.rule)", "")},
}
