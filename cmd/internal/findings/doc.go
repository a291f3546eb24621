// Package findings writes problems in the formats that CI systems show beside the code: SARIF and GitHub's annotations.
//
// Both name a file by its path in the repository, whichever folder the command ran in. No text of a problem, and no
// file's name, can become a command, a link or a placeholder.
package findings
