package anelm

import v1 "anelm/anelmv1"

// Progress is how far a wait has come.
type Progress struct {
	Stage Stage
	Done  int64
	Total int64  // 0 when unknown
	Item  string // the file in hand, or the cause of a pause, if any
}

// Stage is what a call is waiting for. One that is newer than this SDK is "unknown".
type Stage string

// The stages, each with what it counts.
const (
	StageDownloading   Stage = "downloading"    // bytes
	StageLoading       Stage = "loading"        // bytes
	StageReadingPrompt Stage = "reading_prompt" // tokens
	StageCompiling     Stage = "compiling"      // programs
	StageChecking      Stage = "checking"       // checks
)

// report does nothing if either is nil.
func report(onProgress func(Progress), p *v1.Progress) {
	if onProgress != nil && p != nil {
		onProgress(Progress{Stage: fromEnum[Stage](p.Stage), Done: p.Done, Total: p.Total, Item: p.Item})
	}
}
