# Completion of pacer for bash.
_pacer() {
	# Bash cuts words at = and : too, so those that touch are joined again.
	local line=${COMP_LINE:0:COMP_POINT} words=() word rest
	for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
		rest=${line#"${line%%[![:space:]]*}"}
		if [[ $rest == "$line" && ${#words[@]} -gt 0 ]]; then
			words[${#words[@]} - 1]+=${rest:0:${#word}}
		else
			words+=("${rest:0:${#word}}")
		fi
		line=${rest:${#word}}
	done

	COMPREPLY=()
	while IFS=$'\t' read -r word rest; do
		if [[ $word == :files ]]; then
			compopt -o default
		else
			COMPREPLY+=("${word#*=}")
		fi
	done < <("${words[0]/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _pacer pacer
