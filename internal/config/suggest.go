package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// nearest returns the choice that word is probably a slip for.
func nearest(word string, choices []string) (best string, found bool) {
	const longestSlip = 64
	if len(word) > longestSlip {
		return "", false
	}
	word = strings.ToLower(word)
	least := len(word)/3 + 2
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		distance := levenshtein.ComputeDistance(word, lower)
		if len(word) >= 4 && strings.HasPrefix(lower, word) {
			distance = min(distance, 2)
		}
		if distance < least && distance < len(choice) {
			best, least, found = choice, distance, true
		}
	}
	return best, found
}

// advice completes a message about a word that is none of the choices.
func advice(word string, choices []string) string {
	const mostListed = 20
	if likely, ok := nearest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", likely)
	}
	if len(choices) > mostListed {
		choices = append(slices.Clone(choices[:mostListed]), "...")
	}
	return "choose from " + strings.Join(choices, ", ")
}
