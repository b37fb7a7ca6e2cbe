package commandgate

import (
	"slices"
	"strconv"
	"strings"
)

// A Danger is a stable name for a reason why a string always needs an approver.
type Danger string

// The dangers.
const (
	Privilege            Danger = "privilege"
	Power                Danger = "power"
	Disk                 Danger = "disk"
	RawWrite             Danger = "raw_write"
	Shred                Danger = "shred"
	RecursiveRemove      Danger = "recursive_rm"
	RecursivePermissions Danger = "recursive_permissions"
	KillInit             Danger = "kill_init"
	GitForcePush         Danger = "git_force_push"
	GitDiscard           Danger = "git_discard"
	DownloadToShell      Danger = "download_to_shell"
	ShellString          Danger = "shell_string"
	DynamicCommand       Danger = "dynamic_command"
	Unparsed             Danger = "unparsed"
)

// descriptions say what a command with each danger does, to follow "it".
var descriptions = map[Danger]string{
	Privilege:            "runs as another user",
	Power:                "stops or restarts the machine",
	Disk:                 "formats or partitions a disk",
	RawWrite:             "overwrites a disk, or a file with dd",
	Shred:                "destroys files for good",
	RecursiveRemove:      "removes files recursively",
	RecursivePermissions: "changes the modes or owners of whole folders",
	KillInit:             "signals process 1 or every process",
	GitForcePush:         "rewrites or deletes a remote's history",
	GitDiscard:           "discards work in git",
	DownloadToShell:      "runs a download as code",
	ShellString:          "hands another shell a string that cannot be judged",
	DynamicCommand:       "runs a command that is only known at run time",
	Unparsed:             "cannot be parsed",
}

// dangerOf judges one program by its own arguments. It returns "" for no danger.
func dangerOf(name string, args []string) Danger {
	if len(args) == 1 && oneOf(args[0], "--help --version") {
		return ""
	}
	if oneOf(name, "grm gdd gshred gchmod gchown gchgrp gkill") { // GNU's tools on macOS
		name = name[1:]
	}
	switch name {
	case "sudo", "sudoedit", "doas", "su", "pkexec", "run0", "runuser":
		return Privilege
	case "shutdown", "reboot", "halt", "poweroff", "init", "telinit":
		return Power
	case "systemctl":
		_, operands := allOptions(args, "-H -M --host --machine")
		return when(len(operands) > 0 && oneOf(operands[0], "reboot soft-reboot halt poweroff kexec"), Power)
	case "mkfs", "mke2fs", "mkswap", "fdisk", "sfdisk", "cfdisk", "gdisk", "sgdisk", "parted", "wipefs", "blkdiscard", "diskutil":
		return Disk
	case "dd":
		return when(slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "of=") }), RawWrite)
	case "tee":
		return when(slices.ContainsFunc(args, isDisk), RawWrite)
	case "cp":
		return when(len(args) > 0 && isDisk(args[len(args)-1]), RawWrite)
	case "rimraf":
		return RecursiveRemove
	case "rsync":
		given, _ := allOptions(args, "-e -f")
		deletes := slices.ContainsFunc(given, func(o option) bool { return o.name == "--del" || strings.HasPrefix(o.name, "--delete") })
		return when(deletes && !given.has("-n --dry-run"), RecursiveRemove)
	case "shred", "srm", "wipe":
		return Shred
	case "rm":
		given, _ := allOptions(args, "")
		return when(given.has("-r -R --recursive -"+unknown), RecursiveRemove)
	case "chmod", "chown", "chgrp":
		given, _ := allOptions(args, "")
		return when(given.has("-R --recursive"), RecursivePermissions)
	case "kill":
		return when(killsInit(args), KillInit)
	case "pkill", "killall":
		_, targets := allOptions(args, "--signal")
		return when(slices.ContainsFunc(targets, func(target string) bool { return oneOf(target, "1 init systemd launchd") }), KillInit)
	case "git":
		return gitDanger(args)
	default:
		return when(strings.HasPrefix(name, "mkfs.") || strings.HasPrefix(name, "newfs_"), Disk)
	}
}

func isDisk(file string) bool {
	device, ok := strings.CutPrefix(file, "/dev/")
	return ok && slices.ContainsFunc(strings.Fields("sd hd vd xvd nvme mmcblk md dm- loop mapper/ disk rdisk"), func(kind string) bool {
		return strings.HasPrefix(device, kind)
	})
}

func when(condition bool, danger Danger) Danger {
	if condition {
		return danger
	}
	return ""
}

func killsInit(args []string) bool {
	switch {
	case len(args) == 0, oneOf(args[0], "-0 -l -L --list"): // these send nothing
		return false
	case oneOf(args[0], "-s -n --signal"):
		args = args[min(2, len(args)):]
	case isOption(args[0]): // in first place, -1 is a signal
		args = args[1:]
	}
	return slices.ContainsFunc(args, func(arg string) bool {
		pid, err := strconv.Atoi(strings.TrimSpace(arg))
		return err == nil && (pid == 1 || pid == -1)
	})
}
