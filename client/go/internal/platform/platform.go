// Package platform holds all that differs between operating systems.
package platform

import "os"

// inHome is empty for a user with no home, as in some containers.
func inHome(path string) []string {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil
	}
	return []string{home + "/" + path}
}
