// Package text has the few functions of package strings that the helper's
// packages need. They cannot import strings itself: it depends on package unicode,
// which Go initialises too late. See the comment of package helper.
package text

// Cut returns the parts of s before and after the first sep, and whether there is one.
func Cut(s, sep string) (before, after string, found bool) {
	for i := 0; i+len(sep) <= len(s); i++ {
		if s[i:i+len(sep)] == sep {
			return s[:i], s[i+len(sep):], true
		}
	}
	return s, "", false
}

// Contains reports whether part occurs in s.
func Contains(s, part string) bool {
	_, _, found := Cut(s, part)
	return found
}

// HasPrefix reports whether s starts with prefix.
func HasPrefix(s, prefix string) bool { return len(s) >= len(prefix) && s[:len(prefix)] == prefix }

// HasSuffix reports whether s ends with suffix.
func HasSuffix(s, suffix string) bool {
	return len(s) >= len(suffix) && s[len(s)-len(suffix):] == suffix
}

// Fields returns the parts of s between the bytes of separators, except empty ones.
func Fields(s, separators string) (fields []string) {
	start := 0
	for i := 0; i <= len(s); i++ {
		if i < len(s) && !Contains(separators, s[i:i+1]) {
			continue
		}
		if i > start {
			fields = append(fields, s[start:i])
		}
		start = i + 1
	}
	return fields
}
