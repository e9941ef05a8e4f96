"""What the scripts of this folder are written with. It sees a broker only from outside."""
