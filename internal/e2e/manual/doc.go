// Package manual tests the code in the README and in docs/ against the product. It goes
// through each page's fenced blocks in order, in a module of the page's own:
//
//   - A Go block that begins with "package main" becomes main.go.
//   - A block whose fence names a file after the language, as in "yaml job.yaml", becomes that file.
//   - Below a program, each "$" line of a console block is run. It must print the lines
//     that follow it, apart from Copse's log. Every program and plan must be run in this way.
//   - Any other Go block is a fragment. It must compile, except that it may use variables
//     and functions that it does not declare.
package manual
