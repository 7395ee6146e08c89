"""From YAML to frozen, validated scenarios, and from those to built parts."""
