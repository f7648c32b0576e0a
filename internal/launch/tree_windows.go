package launch

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	setInformationJobObject = windows.NewLazySystemDLL("kernel32.dll").NewProc("SetInformationJobObject")
	// ResumeThread would need the first thread's handle, which os/exec closes.
	ntResumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")
)

// A tree is a process and its descendants: here, a job object that kills them
// when its handle is closed, as it also is when the launcher dies.
type tree struct {
	job windows.Handle
	pid uint32
}

func startTree(cmd *exec.Cmd, _ *guard) (*tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("creating a job object: %w", err)
	}
	t := &tree{job: job}
	// While it is suspended, the task can start no child outside the job object.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		t.close()
		return nil, err
	}
	t.pid = uint32(cmd.Process.Pid)
	var adoptErr error
	err = cmd.Process.WithHandle(func(h uintptr) { adoptErr = t.adopt(windows.Handle(h)) })
	if err := cmp.Or(err, adoptErr); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		t.close()
		return nil, fmt.Errorf("putting the task in a job object: %w", err)
	}
	return t, nil
}

// adopt puts a suspended process in the job object and lets it run.
func (t *tree) adopt(process windows.Handle) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	// Unlike the wrapper in x/sys, Call keeps the pointer valid if the stack moves.
	ok, _, err := setInformationJobObject.Call(uintptr(t.job), windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), unsafe.Sizeof(limits))
	if ok == 0 {
		return err
	}
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	if status, _, _ := ntResumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// signal sends all but SIGKILL as Ctrl-Break, which Go takes for os.Interrupt.
func (t *tree) signal(sig os.Signal) {
	if sig == syscall.SIGKILL {
		_ = windows.TerminateJobObject(t.job, 128+uint32(syscall.SIGKILL))
		return
	}
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, t.pid) // SIGKILL follows if it fails
}

// close kills what is left of the tree.
func (t *tree) close() {
	_ = windows.CloseHandle(t.job)
}
